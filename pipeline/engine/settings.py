"""Estimators that were pickled in format 1 name their settings by this module."""

from pipeline.clustering.settings import ModelSettings

__all__ = ["ModelSettings"]

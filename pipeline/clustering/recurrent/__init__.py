"""Recurrent clustering, after S. R. Young and I. Arel."""

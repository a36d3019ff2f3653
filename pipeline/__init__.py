"""Online clustering of Kafka topics."""

# The estimators bring scikit-learn and numba with them, which the command line must not wait for.
lazy from pipeline.estimators import PRCL, RGCL, SRGCL, VQ, RecurrentClustering

__all__ = ["PRCL", "RGCL", "SRGCL", "VQ", "RecurrentClustering"]

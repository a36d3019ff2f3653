"""JSON in and out, by compiled kernels."""

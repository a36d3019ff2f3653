"""Weighted points in, clusters out; and the ids that clusters keep."""

"""Clusterers: one interface, one registry, and the parts that ours are made of."""

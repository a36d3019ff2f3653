"""The clusterer that joins a rule, a sketch and a grouping."""

"""From a sample's values to the point that is clustered."""

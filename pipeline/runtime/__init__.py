"""What a worker does with its partitions. It imports no Kafka client: see `broker.py`."""

"""What units on disk cost: in the join alone, in a worker, and beside Kafka Streams on RocksDB."""

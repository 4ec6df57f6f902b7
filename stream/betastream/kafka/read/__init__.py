"""Reading a topic with no consumer group."""

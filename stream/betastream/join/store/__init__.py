"""How a shard's facts lie in memory."""

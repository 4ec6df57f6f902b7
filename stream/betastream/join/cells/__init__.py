"""What a shard's units add up to, and how that is reported."""

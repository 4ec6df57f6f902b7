"""How a shard's units lie on disk. A unit is in memory or in one file, and moving it changes no count."""

"""The definitions file, `betastream.toml`."""

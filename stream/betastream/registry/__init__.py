"""Gets schemas from a Schema Registry, for the decoder, which does no I/O."""

"""Our topics, and the rights that they need."""

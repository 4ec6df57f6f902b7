"""A sample of the input topics in, a report on what would be counted out."""

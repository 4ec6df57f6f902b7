"""What the load scripts share."""

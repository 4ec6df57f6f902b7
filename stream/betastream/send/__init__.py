"""Files in, events on a deployment's topics out."""

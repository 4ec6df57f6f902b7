"""How workers share the work, and what they tell each other."""

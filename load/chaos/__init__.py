"""A seeded chaos run: three workers under steady load and every kind of fault, judged independently."""

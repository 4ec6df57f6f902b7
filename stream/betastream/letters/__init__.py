"""Dead letters: rejected records, kept so that they can be sent again."""

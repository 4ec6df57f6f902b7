"""Betas, intervals and e-values. Nothing here knows of experiments."""

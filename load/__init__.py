"""Benchmarks, a chaos run and a load generator. Run each as `python -m load.NAME`; see docs/load.md."""

"""The engine from Python: tables, counts and designs in, results that show themselves in Jupyter out."""

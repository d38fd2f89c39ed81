"""Writes a value as CSV, Parquet, JSON or a pickle, for `get`. It runs in the kernel's Python."""

"""Proposes tags for a notebook that has none."""

"""Finds why a run failed or was slow: collects evidence, and matches it with the rules in `rules/`."""

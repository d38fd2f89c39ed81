"""Collects what a run, or its pods, left behind. Nothing is unpickled, and no code runs."""

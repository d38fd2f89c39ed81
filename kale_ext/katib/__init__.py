"""Experiments in Katib, whose trials run an uploaded pipeline."""

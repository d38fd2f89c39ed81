"""Signatures that tell this user's stored results from those in a folder that came from someone else."""

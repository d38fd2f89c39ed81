"""Decides which packages, modules and files each pod is given."""

"""Copies files to and from Dask workers that do not share the notebook's folder."""

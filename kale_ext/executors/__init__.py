"""Executors start the processes in which parts run: on this machine, or on a Dask cluster."""

"""A task of a compiled pipeline: it starts the worker for one job, and hands the results on.

This code runs in Kubeflow's executor, before anything is installed, so it imports only the standard
library. The notebook's code runs in a child process.
"""

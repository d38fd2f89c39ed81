"""Turns a plan into a Kubeflow Pipelines script and package."""

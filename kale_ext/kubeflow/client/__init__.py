"""A Kubeflow Pipelines server: finding it, signing in, and asking it to run packages."""

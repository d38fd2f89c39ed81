"""Measures kale-ext beside `jupyter execute` and Kubeflow Kale. See docs/reference/benchmarks.md."""

"""Turn a Jupyter notebook into a pipeline that computes what the notebook computes."""

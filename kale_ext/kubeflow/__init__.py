"""A plan as a Kubeflow pipeline. Only the scripts written here import `kfp`, in processes of their own."""

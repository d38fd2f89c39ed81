"""The public Python API: `kale_ext.Pipeline`."""

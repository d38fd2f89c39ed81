"""The RPC methods, one module for each feature."""

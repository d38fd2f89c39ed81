"""The Jupyter server extension: JSON-RPC 2.0 at `{base_url}kale/rpc`. It starts in app.py."""

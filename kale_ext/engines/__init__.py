"""The engines that `--engine` chooses from, one to a module. Each registers itself in `registry.py`."""

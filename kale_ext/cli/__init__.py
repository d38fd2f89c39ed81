"""The `kale-ext` command."""

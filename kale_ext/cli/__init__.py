"""The `kale-ext` command. It starts in main.py, and command_table.py lists the commands."""

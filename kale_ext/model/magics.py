"""What analysis and the worker must agree on about IPython's magics."""

SETTING_MAGICS = frozenset(
    {
        "aimport",
        "alias",
        "alias_magic",
        "autoawait",
        "autocall",
        "automagic",
        "autoreload",
        "colors",
        "config",
        "load_ext",
        "matplotlib",
        "pprint",
        "precision",
        "reload_ext",
        "unalias",
        "unload_ext",
        "xmode",
    }
)
"""These set the shell up, so every later process repeats them."""

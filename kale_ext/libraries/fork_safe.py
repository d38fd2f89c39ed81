"""The libraries that the forkserver may import before it forks workers."""

import sys

FORK_SAFE = frozenset(
    {"numpy", "pandas", "scipy", "sklearn", "matplotlib", "mpl_toolkits", "seaborn", "statsmodels", "joblib"}
    | {"PIL", "networkx", "sympy", "yaml", "requests", "tqdm", "plotly", "xgboost", "torch", "skimage"}
    | sys.stdlib_module_names
    - {"this", "antigravity", "tkinter", "turtle", "idlelib", "__main__", "__hello__"}
)
"""Importing these starts no working thread, opens no device and prints nothing."""

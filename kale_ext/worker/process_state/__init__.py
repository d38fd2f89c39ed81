"""Process state, which is handed on as variables are."""

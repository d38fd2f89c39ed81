"""Process state, such as the environment and libraries' options, which is handed on as variables are."""

from server.conftest import *  # noqa: F403

import os
import shutil
import tempfile

_KEY_VARIABLE = "KALE_EXT_KEY_FILE"


def pytest_configure(config):
    """No test, nor a process that it starts, touches the user's own signing key."""
    folder = tempfile.mkdtemp(prefix="kale-ext-key-")
    os.environ[_KEY_VARIABLE] = os.path.join(folder, "key")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))

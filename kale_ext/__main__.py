import os
import sys

if __name__ == "__main__":
    # `python -m` puts the current folder first, where a module beside the notebook could pass for another.
    if not sys.flags.safe_path and sys.path[0] == os.getcwd():
        del sys.path[0]
    from kale_ext.cli.main import main

    raise SystemExit(main())

"""The functions of xxhash, for code that may run in the notebook's kernel. See `dependencies.py`.

A pod installs xxhash, so there `from kale_ext.util.xxh import` is packed as `from xxhash import`.
"""

from typing import TYPE_CHECKING

from kale_ext.util.dependencies import dependency

__all__ = [
    "xxh3_64_hexdigest",
    "xxh3_64_intdigest",
    "xxh3_128",
    "xxh3_128_digest",
    "xxh3_128_hexdigest",
    "xxh32_hexdigest",
]

if TYPE_CHECKING:
    from xxhash import (
        xxh3_64_hexdigest,
        xxh3_64_intdigest,
        xxh3_128,
        xxh3_128_digest,
        xxh3_128_hexdigest,
        xxh32_hexdigest,
    )
else:
    globals().update({name: getattr(dependency("xxhash"), name) for name in __all__})

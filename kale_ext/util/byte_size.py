"""A number of bytes as people read it."""

_PREFIXES = (("P", 5), ("T", 4), ("G", 3), ("M", 2), ("K", 1))


def format_size(size: float, *, binary_if_exact: bool = False) -> str:
    """A size to four digits, in the largest decimal unit that fits: "1.5GB", "123.5MB" or "12 bytes".

    `binary_if_exact` is for a limit, which should read as the user wrote it: 2**31 is then "2Gi".
    """
    size = round(size)
    if binary_if_exact:
        for prefix, power in _PREFIXES:
            binary, decimal = size / 1024**power, size / 1000**power
            if 1 <= binary < 1024 and (binary * 4).is_integer() and not decimal.is_integer():
                return f"{binary:g}{prefix}i"
    for prefix, power in _PREFIXES:
        if size >= 1000**power:
            return f"{size / 1000**power:.4g}{prefix}B"
    return f"{size} bytes"

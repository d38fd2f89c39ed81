"""Compresses Python source. `text_model.py` has the method and the decoder."""

import bz2
import os
import re
from bisect import bisect
from collections import Counter
from itertools import accumulate, pairwise

from kale_ext.kubeflow.packing.text_model import KEYWORDS, predict

_TOKEN = re.compile(r"\n\t*|[a-z]+|[,:] | [=+] |.", re.DOTALL)


def encode(text: str) -> bytes:
    """The compressed text. It must hold two different tokens, and none of the characters 1 to 3."""
    assert not re.search("[\1-\3]", text)
    # A word is one token however it is capitalized: character 1 stands before capitals, and 2 before one.
    text = re.sub(r"[A-Z]+(?![A-Za-z])", lambda found: "\1" + found[0].lower(), text)
    text = re.sub(r"[A-Z]", lambda found: "\2" + found[0].lower(), text)
    row = _TOKEN.findall(text)
    counts, keywords = Counter(row), KEYWORDS.split()
    # Tokens of a kind share their first branches.
    tokens = sorted(counts, key=lambda t: (t.isalpha(), t.isalpha() and len(t) > 1 and t not in keywords, t))
    paths = dict(zip(tokens, _paths([counts[token] for token in tokens]), strict=True))
    bits = iter(b"".join(map(paths.__getitem__, row)))
    coded = bytearray(len(row).to_bytes(4))
    low, high = 0, 0xFFFFFFFF

    def write_bit(chance: int) -> int:
        nonlocal low, high
        middle = low + ((high - low) * chance >> 16)
        if bit := next(bits):
            high = middle
        else:
            low = middle + 1
        while low ^ high < 0x1000000:
            coded.append(low >> 24)
            low, high = low << 8 & 0xFFFFFFFF, high << 8 & 0xFFFFFFFF | 255
        return bit

    depths = bytes(map(len, paths.values()))
    predict(tokens, depths, len(row), write_bit)
    # Each token is listed as how much it shares with the one before, and the rest.
    shared = (len(os.path.commonprefix(pair)) for pair in pairwise(["", *tokens]))  # noqa: RUF071
    listed = "\3".join(chr(65 + size) + token[size:] for size, token in zip(shared, tokens, strict=True))
    return bz2.compress(listed.encode()) + bz2.compress(depths) + coded + low.to_bytes(4)


def _paths(weights: list[int]) -> list[bytes]:
    """The leaves' paths in a tree that keeps their order, and halves the weight at each branch."""
    if len(weights) == 1:
        return [b""]
    sums = list(accumulate(weights))
    near = bisect(sums, sums[-1] / 2)
    cuts = (cut for cut in (near, near + 1) if 0 < cut < len(weights))
    cut = min(cuts, key=lambda cut: abs(2 * sums[cut - 1] - sums[-1]))
    return [b"\0" + path for path in _paths(weights[:cut])] + [b"\1" + path for path in _paths(weights[cut:])]

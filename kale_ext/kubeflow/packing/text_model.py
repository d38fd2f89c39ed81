"""Decodes what `text_coder.py` has compressed. A pod runs this file alone, so it imports nothing of ours.

The text is a row of tokens, and each token is a path through a binary tree. For each branch on that path,
several contexts look up what followed them before, and a weighted sum of their log odds gives a probability
for an arithmetic coder. This is known as context mixing. The worker takes 27% less than with bzip2.

Encoder and decoder must compute the very same numbers on any machine. So floats are only added, multiplied
and divided: `math.exp`, `**`, `sum` and `hash` may all differ between systems or versions.
"""

import bz2
import re
from bisect import bisect
from collections.abc import Callable
from typing import Any

_CONTEXTS = (
    "file",
    "t1",
    "t1 t2",
    "t1 t2 t3",
    "t1 t2 t3 t4",
    "t1 t2 t3 t4 t5 t6",
    "t1 word",
    "t1 calls[-1]",
    "t1 file",
    "t1 line last_line",
    "t1 function",
    "t1 name last_name",
    "k1 k2 k3 k4 k5",
    "k1 k2 newest",
    "name quote",
    "function",
    "t2 t3",
    "word",
    "t1 t2 file",
    "quote",
)
"""`t1` is the last token, and `k1` the last one with all names taken as alike. `_LOOP` has the others."""

# Each <...> is written out once for each context, with its number for @, as a loop would take three times as
# long. The character before the ">" separates the copies.
_LOOP = r"""
<v@,>=[log_odds[:] for _ in range(contexts)]
by_order=[[.15]*contexts for _ in range(64)]
by_node=[[0.]*contexts for _ in tree]
bias=[0.]*len(tree)
seen=bytearray(size+len(tree))
t1=t2=t3=t4=t5=t6=k1=k2=k3=k4=k5=word=name=last_name=line=last_line=file=function=newest=quote=0
calls=[0]
for n in range(count):
 HASHES
 rate=.005+50/(n+1000)
 node=0
 while node>=0:
  <s@=seen[h@+node];x@=v@[s@];>
  u=by_order[(s2>0)+(s3>0)+(s5>0)+(s10>0)*4+(quote>0)*8+(name>0)*16+(s11>0)*32];<u@,>=u
  r=by_node[node];<r@,>=r
  i=int((bias[node]+<x@*(u@+r@)+>)*128+2048)
  p=logistic[i] if 0<=i<4096 else i>0
  bit=code_bit(int(p*65534)+1)
  e=bit-p;bias[node]+=e*.02;g=e*rate;e*=.002;after=following[bit]
  <v@[s@]+=g;x@*=e;seen[h@+node]=after[s@];>
  u[:]=<u@+x@,>;r[:]=<r@+x@,>
  node=tree[node][bit]
 token=tokens[~node];text.append(token)
 t1,t2,t3,t4,t5,t6=-node,t1,t2,t3,t4,t5
 kind=t1
 if token.isalpha():
  name=(name*31+t1)%size
  if len(token)>1:
   word=t1
   if token not in keywords:kind=-2
   elif token=="def":function+=1;newest=0
  else:
   kind=-1
   if not quote:newest=max(newest,t1)
 elif token in "_\1\2":name=(name*31+t1)%size;kind=k1
 else:
  if name:last_name=name;name=0
  if token=="\0":file+=1
  elif token in "([{":calls.append(word*3+t1)
  elif token in ")]}":calls[1:]=calls[1:-1]
  elif token in "'\"":quote=0 if quote==t1 else quote or t1
 if token[0]=="\n":last_line=line;line=t1;quote=0
 elif t2==line:line=line*7919+t1
 if kind!=k1:k1,k2,k3,k4,k5=kind,k1,k2,k3,k4
"""
KEYWORDS = (
    "and as class def elif else except for from if import in is not or raise return try while with yield"
)


def predict(tokens: list[str], depths: bytes, count: int, code_bit: Callable[[int], int]) -> list[str]:
    """Go through a text of `count` tokens, and return them. `depths` has each token's depth in the tree.

    `code_bit` takes the chance of a 1, out of 65,536, and returns the true bit.
    """
    logistic, odds = [], 1.1253517471925912e-07  # From e**-16, in steps of e**(1/128)
    for _ in range(4096):
        logistic.append(odds / (1 + odds))
        odds *= 1.007843097206448
    # A context's history is its recent zeros, its recent ones and the last bit.
    histories = [(0, 0, 0)]
    following: tuple[list[int], list[int]] = [], []
    for history in histories:
        for bit in 0, 1:
            same, other = min(history[bit] + 1, 20), history[1 - bit]
            other = min((other * 3 + 3) // 4, 6)
            new = (other, same, 1) if bit else (same, other, 0)
            if new not in histories:
                histories.append(new)
            following[bit].append(histories.index(new))
    tree: list[list[int]] = []
    leaves = [*enumerate(depths)][::-1]

    def grow(depth: int) -> int:
        if leaves[-1][1] == depth:
            return ~leaves.pop()[0]
        node = len(tree)
        tree.append([])
        tree[node] = [grow(depth + 1), grow(depth + 1)]
        return node

    grow(0)
    hashes = []
    for number, context in enumerate(_CONTEXTS):
        value = f"{number + 1}"
        for name in context.split():
            value = f"({value}+{name})*{2654435761 + number * 7777772}"
        hashes.append(f"h{number}={value}%size")
    numbers = [f"{number}" for number in range(len(hashes))]
    loop = re.sub(r"<([a-z]@.*?)(.)>", lambda m: m[2].join(m[1].replace("@", n) for n in numbers), _LOOP)
    text: list[str] = []
    given: dict[str, Any] = {
        "log_odds": [
            bisect(logistic, (ones + 0.4) / (zeros + ones + 0.8)) / 128 - 16 for zeros, ones, _ in histories
        ],
        "contexts": len(hashes),
        "size": 67108859,
        "keywords": {*KEYWORDS.split()},
        "logistic": logistic,
        "following": following,
        "tree": tree,
        "tokens": tokens,
        "count": count,
        "code_bit": code_bit,
        "text": text,
    }
    body = loop.replace("HASHES", ";".join(hashes)).replace("\n", "\n ")
    exec(f"def run({','.join(given)}):{body}\nrun({','.join(given)})", given)
    return text


def decode(data: bytes) -> str:
    """The text that `text_coder.encode` was given."""
    tables = []
    for _ in range(2):
        unpacker = bz2.BZ2Decompressor()
        tables.append(unpacker.decompress(data))
        data = unpacker.unused_data
    tokens = [""]
    for entry in tables[0].decode().split("\3"):
        tokens.append(tokens[-1][: ord(entry[0]) - 65] + entry[1:])
    low, high, value, rest = 0, 0xFFFFFFFF, int.from_bytes(data[4:8], "big"), iter(data[8:])

    def read_bit(chance: int) -> int:
        nonlocal low, high, value
        middle = low + ((high - low) * chance >> 16)
        if bit := value <= middle:
            high = middle
        else:
            low = middle + 1
        while low ^ high < 0x1000000:
            low, high = low << 8 & 0xFFFFFFFF, high << 8 & 0xFFFFFFFF | 255
            value = value << 8 & 0xFFFFFFFF | next(rest, 0)
        return bit

    text = "".join(predict(tokens[1:], tables[1], int.from_bytes(data[:4], "big"), read_bit))
    return re.sub("\1([a-z]+)|\2([a-z])", lambda found: found[0][1:].upper(), text)

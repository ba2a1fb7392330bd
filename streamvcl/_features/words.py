"""Free text to sparse features, by hashing. A change to the hashes is one to the file format."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from streamvcl._features.cells import folded
from streamvcl._shared.matrices import Sparse

BUCKETS = 2**14  # of each column
LETTERS = 4  # in a character n-gram
NORM = 2.0  # of a text's features: that of a few other columns together

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese
TOKEN = re.compile(rf"[{UNSPACED}]+|[^\W{UNSPACED}]+|\S")
WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W\d_][^\s{UNSPACED}]*")


def count(text: str) -> int:
    """Of its words. In a script without spaces, two characters count as one."""
    return len(WORD.findall(text))


def hashed(texts: Sequence[str]) -> Sparse:
    """Which words and character n-grams each text has."""
    bags = [sorted(_bag(text)) for text in texts]
    sizes = np.array([*map(len, bags)], np.int64)
    columns = np.fromiter(chain.from_iterable(bags), np.int32)
    values = (NORM / np.sqrt(sizes.repeat(sizes))).astype(np.float32).astype(float)
    return Sparse(np.append(0, sizes.cumsum()), columns, values, BUCKETS)


def distinct(text: str) -> list[str]:
    """Its words and signs, each once."""
    return [*dict.fromkeys(TOKEN.findall(folded(text)))]


def _bag(text: str) -> set[int]:
    return {*chain.from_iterable(map(_buckets, distinct(text)))}


@lru_cache(2**14)
def _buckets(token: str) -> tuple[int, ...]:
    marked = f" {token} "
    sizes = (1, 2) if re.match(f"[{UNSPACED}]", token) else (LETTERS,)
    grams = [marked[i : i + n] for n in sizes for i in range(len(marked) - n + 1)]
    return tuple(zlib.crc32(gram.encode(errors="replace")) % BUCKETS for gram in [marked, *grams])

"""Values that few rows have. They may identify a person, so nothing that is stored spells them.

Model files hold the hashes that are made here, so the way that they are made must never change.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from rbfflow.data.arrays import Floats

# A value is rare if fewer rows than this have it, and a summary is of at least this many.
MIN_ROWS = 5


def blurred(ordered: Floats, most: int) -> Floats:
    """Reduce sorted rows to at most `most`, each of which stands for a run of five or more.

    That is the run's mean, or its middle row if five rows have those same values.

    Examples:
        >>> blurred(np.c_[[0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 12.5]], 9).ravel().tolist()
        [0.0, 0.0, 6.1]
    """
    runs = max(1, min(most, len(ordered) // MIN_ROWS))
    edges = np.arange(runs + 1) * len(ordered) // runs
    means = np.add.reduceat(ordered, edges[:-1]) / np.diff(edges)[:, None]
    values = np.append(0, (ordered[1:] != ordered[:-1]).any(axis=1).cumsum())
    middles = (edges[:-1] + edges[1:]) // 2
    common = np.bincount(values)[values[middles]] >= MIN_ROWS
    return np.where(common[:, None], ordered[middles], means)


def murmur3(texts: Iterable[str]) -> NDArray[np.uint32]:
    """Hash each text's UTF-8 with the 32-bit MurmurHash3 of seed 0, as onnxruntime's operator does.

    Examples:
        >>> hex(murmur3(["test"])[0])
        '0xba6bd213'
    """
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
    # Each text is its whole blocks of four bytes, and then one that is filled up with zeros.
    padded = b"".join([text + bytes(4 - len(text) % 4) for text in encoded])
    blocks = _rotated(np.frombuffer(padded, "<u4") * 0xCC9E2D51, 15) * 0x1B873593
    whole = sizes // 4
    starts = (whole + 1).cumsum() - whole - 1
    hashes, unfinished = np.zeros(len(sizes), np.uint32), np.arange(len(sizes))
    for step in range(whole.max(initial=0)):
        unfinished = unfinished[whole[unfinished] > step]
        mixed = hashes[unfinished] ^ blocks[starts[unfinished] + step]
        hashes[unfinished] = _rotated(mixed, 13) * 5 + 0xE6546B64
    hashes ^= blocks[starts + whole] ^ sizes.astype(np.uint32)
    hashes = (hashes ^ hashes >> 16) * 0x85EBCA6B
    hashes = (hashes ^ hashes >> 13) * 0xC2B2AE35
    return (hashes ^ hashes >> 16).astype(np.uint32, copy=False)


def _rotated(words: NDArray[np.uint32], bits: int) -> NDArray[np.uint32]:
    return (words << bits | words >> (32 - bits)).astype(np.uint32, copy=False)

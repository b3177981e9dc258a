"""Values that few rows have. They may identify a person, so nothing that is stored spells them.

Model files hold the hashes that are made here, so the way that they are made must never change.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

# A value is rare if fewer rows than this have it, and a summary is of at least this many.
MIN_ROWS = 5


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
    return hashes ^ hashes >> 16


def _rotated(words: NDArray[np.uint32], bits: int) -> NDArray[np.uint32]:
    return words << bits | words >> (32 - bits)

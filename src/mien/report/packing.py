"""Series of whole numbers, packed small for the report's script."""

import base64
import zlib
from typing import Any

import numpy as np

from mien.arrays import Integers

_BITS = 7  # of a number in each byte; the eighth says that another byte follows


def pack(rows: Integers) -> dict[str, Any]:
    """Pack (rows, length) numbers as each one's change from the last, in zigzag varints, deflated.

    `unpack` in assets/data.js is the inverse.
    """
    stream, parts = zlib.compressobj(strategy=zlib.Z_RLE), []  # noise has no longer repeats to look for
    step = 2**18 // rows.shape[1] + 1
    for first in range(0, len(rows), step):
        changes: Integers = np.ravel(np.diff(rows[first : first + step].astype(np.int64), prepend=0))
        parts.append(stream.compress(_varints((changes << 1) ^ (changes >> 63))))
    text = base64.b64encode(b"".join([*parts, stream.flush()])).decode()
    return {"rows": len(rows), "length": rows.shape[1], "bytes": text}


def _varints(numbers: Integers) -> bytes:
    long = np.flatnonzero(numbers >> _BITS)  # few, so only they are spread over more bytes
    rest = numbers[long, None] >> np.arange(_BITS, 64, _BITS)
    tails = (rest & 127) | (rest > 127) << _BITS
    heads = (numbers & 127).astype(np.uint8)
    heads[long] |= 128
    return np.insert(heads, np.repeat(long + 1, (rest > 0).sum(axis=1)), tails[rest > 0]).tobytes()

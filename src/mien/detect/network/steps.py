"""What a network is run from: a table of steps, one array of weights, and one of memory.

A map is a square of pixels, row after row, each of `width` numbers: its channels, then zeros up to a whole
number of vectors. The memory holds a row of zeros, two bands of scratch, and then the maps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

STEM, DEPTHWISE, POINTWISE, POOL, ENLARGE = range(5)
TILE = 8  # pixels that are convolved together, so a map needs room for a multiple of this
BAND = 16_384  # numbers, at most
ZEROS, FIRST_MAP = 0, 3 * BAND  # places in memory


class Step(NamedTuple):
    """Several operators that run together.

    The three kinds of convolution give `PReLU(residual + mix(inputs))`. A `STEM` mixes a window of the
    picture, at every other pixel; a `DEPTHWISE` first filters each channel of its source over 3×3 pixels.
    `POOL` halves its source by the largest of four. `ENLARGE` doubles it, and adds the residual.
    """

    kind: int
    source: int  # a place in memory, as are the target and the residual
    source_side: int
    source_width: int
    target: int  # may be the residual's place, or a depthwise source's
    side: int
    width: int
    residual: int = ZEROS
    residual_width: int = 0
    margin: int = 0  # pixels of zeros above and to the left of the source
    filters: int = 0  # a place in the weights, of (source_width / LANES, nine taps and a bias, LANES)
    mixers: int = 0  # likewise, of (width / LANES, rows × run taps and a bias and a slope, LANES)
    rows: int = 1  # of inputs, that one pixel mixes
    run: int = 0  # numbers that it mixes from each of them


Steps = NDArray[np.void]  # with the fields of `Step`

"""Layouts that belong to one file format. A count does not identify them, so their readers name them."""

from mien.faces.layouts import Layout, closed, span

IMM_58 = Layout(
    "IMM",
    58,
    regions={"brow": span(29, 38), "eye": span(13, 28), "nose": span(47, 57), "mouth": span(39, 46)},
    outlines=(
        *(span(*ends) for ends in [(0, 12), (29, 33), (34, 38), (47, 57)]),
        *(closed(span(*ends)) for ends in [(13, 20), (21, 28), (39, 46)]),
    ),
)

BU3DFE_83 = Layout(
    "BU-3DFE",
    83,
    regions={"brow": span(16, 35), "eye": span(0, 15), "nose": span(36, 47), "mouth": span(48, 67)},
    outlines=(
        *(span(36, 47), span(68, 82)),
        *(closed(span(*ends)) for ends in [(0, 7), (8, 15), (16, 25), (26, 35), (48, 59), (60, 67)]),
    ),
)

# The template of the Face Research Lab, which WebMorph calls FRL. Its hair, ears and neck are not drawn.
WEBMORPH_189 = Layout(
    "WebMorph",
    189,
    regions={
        "brow": span(71, 86),
        "eye": span(18, 33),
        "nose": (*span(50, 70), *span(179, 182)),
        "mouth": span(87, 108),
    },
    outlines=(
        *(closed(span(2, 9)), closed(span(10, 17))),
        *(closed((*span(18, 22), 30, 29, 28)), closed((*span(23, 27), 33, 32, 31))),
        *(closed((*span(71, 76), 84, 83)), closed((*span(77, 82), 86, 85))),
        *(
            span(50, 55),
            (*span(56, 60), 55),
            (*span(61, 65), 179, 180, 55),
            (*span(66, 70), 182, 181, 55),
        ),
        *((87, *span(first, first + 4), 93) for first in (88, 94, 99, 104)),
        closed((109, *span(134, 144), 112, 187, 113, 188, 114, *span(133, 125), 111, 186, 110, 185)),
    ),
)

# Left and right are the picture's. The ear lobes, which only some files have, are left out.
BOSPHORUS_NAMES = (
    *(f"{place} left eyebrow" for place in ("outer", "middle", "inner")),
    *(f"{place} right eyebrow" for place in ("inner", "middle", "outer")),
    *(f"{place} eye corner" for place in ("outer left", "inner left", "inner right", "outer right")),
    *("nose saddle left", "nose saddle right", "left nose peak", "nose tip", "right nose peak"),
    *("left mouth corner", "upper lip outer middle", "right mouth corner", "upper lip inner middle"),
    *("lower lip inner middle", "lower lip outer middle", "chin middle"),
)
BOSPHORUS_22 = Layout(
    "Bosphorus",
    22,
    regions={"brow": span(0, 5), "eye": span(6, 9), "nose": span(10, 14), "mouth": span(15, 20)},
    mirror=(*span(5, 0), *span(9, 6), 11, 10, 14, 13, 12, 17, 16, 15, *span(18, 21)),
    outlines=(
        *((0, 1, 2), (3, 4, 5), (6, 7), (8, 9), (10, 12, 13, 14, 11)),
        *(closed((15, 16, 17, 20)), closed((15, 18, 17, 19))),
    ),
)

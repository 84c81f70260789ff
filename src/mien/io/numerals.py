"""Numbers as people and spreadsheets write them."""

import math
import re

MISSING = ("", "nan", "-nan", "-nan(ind)", "na", "n/a", "#n/a", "null", "none")

_THOUSANDS = r"[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+"
_GROUPED = {mark: re.compile(_THOUSANDS.format(mark=re.escape(mark))) for mark in ",."}
_SPACE_IN_THOUSANDS = re.compile(r"(?<=\d)[\u00a0\u202f](?=\d{3})")


def decimal_mark(sample: str, separator: str) -> str:
    """Return the decimal mark of a table whose rows begin with `sample`."""
    if separator == "," and '"' not in sample:
        return "."
    edge = '"' if separator == "," else f'["\\s{separator}]'
    for cell in re.finditer(rf"{edge}([-+]?\d+,\d+)(?:[eE][-+]?\d+)?(?={edge})", f"\n{sample}\n"):
        # 1,234 proves nothing, except between semicolons: spreadsheets use those where commas are decimal.
        if separator == ";" or not _GROUPED[","].fullmatch(cell[1]):
            return ","
    return "."


def parse_number(text: str, decimal: str = ".") -> float:
    """Return the number in a cell, or NaN if it is marked as missing. Raise ValueError with the cause."""
    plain = _SPACE_IN_THOUSANDS.sub("", text.strip()).replace("−", "-")
    if plain.lower() in MISSING:
        return math.nan
    other = "," if decimal == "." else "."
    if _GROUPED[other].fullmatch(plain):
        whole, fraction = plain.replace(other, ""), plain.replace(other, decimal)
        raise ValueError(f"{text!r} could mean {whole} or {fraction}; write one of those")
    for grouping, point in (",.", ".,"):
        whole, found, fraction = plain.partition(point)
        if found and _GROUPED[grouping].fullmatch(whole):
            plain = f"{whole.replace(grouping, '')}.{fraction}"
            break
    try:
        return float(plain.replace(",", ".").replace("_", "?"))  # Python alone reads 1_0 as ten
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a number") from None

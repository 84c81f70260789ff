"""Excel workbooks, turned into the CSV text that the table reader takes."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from mien.errors import InputError
from mien.limits import MAX_UNPACKED_BYTES

MAX_ROWS = 2**20  # Excel's own limit
MAX_CELLS = 100_000_000  # rows times columns; a small file can name a cell that is very far out


def read_sheets(path: Path) -> list[bytes]:
    """Return each visible sheet as UTF-8 CSV, with a line for each of its rows."""
    import openpyxl  # parses with defusedxml, so entities are refused

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        try:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            return [_as_csv(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"]
        except Exception as error:  # openpyxl has no error type of its own for a damaged file
            raise InputError(path, f"not a readable .xlsx workbook ({error.__cause__ or error})") from error


def _as_csv(sheet: Any) -> bytes:
    sheet.reset_dimensions()  # some writers state a wrong size, which would cut the table short
    rows: list[tuple[str, int]] = []
    width = 1
    for row in sheet.iter_rows():
        width = max(width, len(row))
        if len(rows) >= MAX_ROWS or len(rows) * width > MAX_CELLS:
            raise ValueError(f"a sheet is over the limit of {MAX_CELLS:,} cells; save it as CSV")
        line = io.StringIO()
        if any(cells := [_as_shown(cell) for cell in row]):
            csv.writer(line).writerow(cells)
        rows.append((line.getvalue().removesuffix("\r\n"), len(row)))
    return "".join(f"{line and line + ',' * (width - size)}\n" for line, size in rows).encode()


def _as_shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # an id such as 007
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)

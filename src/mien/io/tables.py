"""Delimited text, workbooks and Parquet, as people save them. Every table that mien reads comes this way."""

import csv
import datetime
import io
import itertools
import locale
import math
import os
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Floats
from mien.errors import InputError, reading
from mien.io.numerals import decimal_mark, parse_number
from mien.limits import MAX_UNPACKED_BYTES

if TYPE_CHECKING:
    from pandas import DataFrame

SEPARATORS = (",", ";", "\t", " ")  # in the order tried; a space is last, since titles hold spaces too
MAX_TITLE_LINES = 50  # above the header
MAX_LINE_BYTES = 2**21
BLOCK_BYTES = 2**23  # parsed at a time, which bounds memory
_SAMPLE_BYTES = 2**16  # looked at for the decimal mark
_SAMPLE_ROWS = 100
_UTF8 = "utf-8-sig"  # with or without a byte-order mark
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')
_LINE = re.compile(rb"[^\r\n]+(?:\r\n|\r|\n)?|\r\n|\r|\n")

Texts = NDArray[np.object_]
MAX_ROWS = 2**20  # Excel's own limit
MAX_CELLS = 100_000_000  # rows times columns; a small file can name a cell that is very far out


class NoHeader(InputError):
    """Readable text that is not the kind of table that was wanted."""


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of the columns that were asked for, in the order asked."""

    numbers: Floats  # (rows, columns); NaN where a cell is empty
    texts: Texts  # (rows, columns) of str


@dataclass(frozen=True)
class Sheet:
    """A table whose header has been found. Columns are given by their index in `names`."""

    path: Path
    names: tuple[str, ...]  # as spelled, without the spaces around them; "" for a column with no name
    separator: str
    decimal: str
    start: int  # bytes before the first row
    content: bytes | None = field(repr=False)  # all of it, where it is small or had to be converted
    encoding: str = _UTF8  # of the file; `content` is always UTF-8

    def find(self, *names: str) -> int | None:
        """Return the column of the first of `names` that the table has, in any letter case."""
        for name in names:
            columns = self._columns.get(column_key(name), [])
            if len(columns) > 1:
                raise InputError(self.path, f"{len(columns)} columns are named {name!r}; keep one")
            if columns:
                return columns[0]
        return None

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells, one for each name, of each row that holds anything."""
        with self._open(self.start) as file:
            before = self._lines_before(self.start)
            for line, cells in self._split(file, self.start):
                if any(cells):
                    yield before + line, cells + [""] * (len(self.names) - len(cells))

    def number(self, text: str, line: int, column: int) -> float:
        """Return the number in a cell of `rows`, or NaN if it is empty."""
        try:
            return parse_number(text, self.decimal)
        except ValueError as error:
            raise InputError(self.path, f"line {line}, column {self.names[column]}: {error}") from None

    def has_clock_times(self, column: int) -> bool:
        """Return whether the first rows write a column's times with colons."""
        with self._open(self.start) as file:
            if b":" not in file.read(_SAMPLE_BYTES):
                return False
        with suppress(InputError):  # reading the rows will report it, after those before the damage
            return any(":" in cells[column] for _, cells in itertools.islice(self.rows(), _SAMPLE_ROWS))
        return False

    def batches(self, numbers: Sequence[int], texts: Sequence[int] = ()) -> Iterator[Batch]:
        """Stream some columns of a table of any length. At a bad row, raise after all rows before it."""
        for offset, block in self._blocks():
            if batch := self._parse_clean(block, numbers, texts):
                yield batch
            else:
                yield from self._parse_untidy(block, offset, numbers, texts)

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            columns.setdefault(column_key(name), []).append(column)
        return columns

    @contextmanager
    def _open(self, offset: int) -> Iterator[BinaryIO]:
        with reading(self.path), io.BytesIO(self.content) if self.content else self.path.open("rb") as file:
            file.seek(offset)
            yield file

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """Yield runs of whole rows, each with its place in the file."""
        with self._open(self.start) as file:
            offset = self.start
            while block := file.read(BLOCK_BYTES):
                end = _end_of_rows(block) if len(block) == BLOCK_BYTES else len(block)
                if not end:
                    raise InputError(self.path, f"a line is longer than the limit of {BLOCK_BYTES:,} bytes")
                yield offset, block[:end]
                offset = file.seek(offset + end)

    def _parse_clean(self, block: bytes, numbers: Sequence[int], texts: Sequence[int]) -> Batch | None:
        """Parse at Arrow's speed, or return None if the block needs more care."""
        import pyarrow as pa
        from pyarrow import csv as arrow_csv

        quoted = b'"' in block
        if quoted and texts and f'{self.separator} "'.encode() in block:
            return None  # Arrow would take those quotes for part of the text
        if self.separator == " " and (block.startswith(b" ") or b"\n " in block):
            return None  # and an indent for an empty cell
        names = [str(column) for column in range(len(self.names))]
        types = dict.fromkeys((names[column] for column in numbers), pa.float64())
        types |= dict.fromkeys((names[column] for column in texts), pa.dictionary(pa.int32(), pa.string()))
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
                arrow_csv.ParseOptions(delimiter=self.separator, newlines_in_values=quoted),
                arrow_csv.ConvertOptions(
                    column_types=types, include_columns=list(types), decimal_point=self.decimal
                ),
            )
        except pa.ArrowInvalid:
            return None
        if not table.num_rows:
            return None
        [rows] = table.combine_chunks().to_batches()
        words = np.empty((len(rows), len(texts)), dtype=object)
        for place, column in enumerate(texts):
            words[:, place] = _decode(rows[names[column]])
        values = rows.select([names[column] for column in numbers]).to_tensor(null_to_nan=True)
        return Batch(values.to_numpy(), words)

    def _parse_untidy(
        self, block: bytes, offset: int, numbers: Sequence[int], texts: Sequence[int]
    ) -> Iterator[Batch]:
        values, words, damage = [], [], None
        before = self._lines_before(offset)
        named = max(column for column, name in enumerate(self.names, 1) if name)
        try:
            for line, cells in self._split(io.BytesIO(block), offset):
                if len(cells) < named and any(cells):
                    cause = f"line {before + line} is cut short: it has {len(cells)} of {named} cells"
                    raise InputError(self.path, cause)
                if len(cells) >= named:
                    values.append([self.number(cells[column], before + line, column) for column in numbers])
                    words.append([cells[column] for column in texts])
        except InputError as error:
            damage = error
        if values:
            yield Batch(np.array(values), np.array(words, dtype=object))
        if damage:
            raise damage

    def _split(self, file: BinaryIO, offset: int) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's cells, with its line counted from `offset`."""
        reader = _reader(io.TextIOWrapper(file, "utf-8", newline=""), self.separator)
        try:
            with reading(self.path):
                for row in reader:
                    spaced_out = self.separator == " "  # then a space at the end is not one more cell
                    cells = [_tidy(cell) for cell in row if cell or not spaced_out]
                    if any(cells[len(self.names) :]):
                        raise csv.Error(f"found {len(cells)} cells, but the header has {len(self.names)}")
                    yield reader.line_num, cells[: len(self.names)]
        except csv.Error as error:
            line = self._lines_before(offset) + reader.line_num
            raise InputError(self.path, f"line {line}: {error}; check its quotes and separators") from None

    def _lines_before(self, offset: int) -> int:
        with self._open(0) as file:
            blocks = (file.read(min(BLOCK_BYTES, offset - done)) for done in range(0, offset, BLOCK_BYTES))
            return sum(block.count(b"\n") or block.count(b"\r") for block in blocks)


def open_table(
    path: str | os.PathLike[str],
    is_header: Callable[[tuple[str, ...]], object],
    expected: str,
    separators: Sequence[str] = SEPARATORS,
) -> Sheet:
    """Find the first line whose names satisfy `is_header`, and with it the separator and decimal mark.

    `expected` completes the message "found no header with ...".
    """
    path, encoding = Path(path), _UTF8
    with reading(path):
        if path.suffix.lower() == ".xlsx":
            sheets, whole = _read_workbook(path), True
        elif (encoding := detect_encoding(path)) != _UTF8:
            if path.stat().st_size > MAX_UNPACKED_BYTES:
                raise InputError(path, f"a table of over {MAX_UNPACKED_BYTES:,} bytes must be saved as UTF-8")
            sheets, whole = [path.read_bytes().decode(encoding).encode()], True
        else:
            with path.open("rb") as file:
                sheets, whole = [file.read(MAX_LINE_BYTES)], not file.read(1)
        for head, separator in itertools.product(sheets, separators):
            for line in itertools.islice(_LINE.finditer(head), MAX_TITLE_LINES + 1):
                if (whole or line.end() < len(head)) and is_header(names := _names(line[0], separator)):
                    sample = head[line.end() : line.end() + _SAMPLE_BYTES].decode("ascii", "replace")
                    decimal = decimal_mark(sample, separator)
                    return Sheet(
                        path, names, separator, decimal, line.end(), head if whole else None, encoding
                    )
    if not any(sheets):
        raise InputError(path, "the file is empty")
    raise NoHeader(path, f"found no header with {expected}")


@contextmanager
def open_parquet(path: str | os.PathLike[str], texts: Sequence[str] | None = None) -> Iterator[Any]:
    """Yield a local Parquet file, whose columns `texts` are read as dictionaries."""
    import pyarrow as pa
    from pyarrow import parquet

    # Given a name and not a file, Arrow would follow one that reads as an address, such as s3://.
    with reading(path), Path(path).open("rb") as file:
        try:
            # With `pre_buffer`, Arrow keeps all that it has read.
            yield parquet.ParquetFile(file, read_dictionary=texts, pre_buffer=False)
        except pa.ArrowException as error:
            raise InputError(path, f"not a readable Parquet file ({error})") from error


def with_index_as_columns(frame: "DataFrame") -> "DataFrame":
    """Return `frame` with the named levels of its index as columns, unless it has columns of those names."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def detect_encoding(path: Path) -> str:
    """Return the encoding of a text file: UTF-8, UTF-16, or the code page of Excel's plain CSV."""
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        head = file.read(MAX_LINE_BYTES)
    # A table has too few letters to tell code pages apart, or to overrule valid UTF-8. So one code page is a
    # candidate, and one character is scored for its looks, which leaves the first encoding that decodes.
    match = from_bytes(
        head if len(head) < MAX_LINE_BYTES else head[: head.rfind(b"\n")],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=["utf_8", "utf_16", locale.getencoding() if os.name == "nt" else "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(path, "its text encoding is unknown; save it as UTF-8 (in Excel, as 'CSV UTF-8')")
    return _UTF8 if match.encoding == "utf_8" else match.encoding


def column_key(name: str) -> str:
    """Return what all spellings of a column's name share: "Face ID" is face_id."""
    return name.casefold().replace(" ", "_")


def header_words(name: str) -> str:
    """Return the words of a column's name, in lower case: "StartTime (s)" is start_time_s."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _names(line: bytes, separator: str) -> tuple[str, ...]:
    text = unicodedata.normalize("NFC", line.decode("utf-8-sig"))
    try:
        return tuple(map(str.strip, next(_reader([text], separator), ())))
    except csv.Error:  # a title may hold anything
        return ()


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def _decode(column: Any) -> Texts:
    words = np.array([_tidy(word) for word in column.dictionary.to_pylist()], dtype=object)
    return words[column.indices.to_numpy()]  # type: ignore[no-any-return]


def _end_of_rows(block: bytes) -> int:
    """Return the length of the whole rows that begin `block`. A line break inside quotes ends no row."""
    newline = b"\n" if b"\n" in block else b"\r"
    last = end = block.rfind(newline) + 1
    open_quote = b'"' in block and block.count(b'"', 0, end) % 2
    while open_quote and end:
        previous = block.rfind(newline, 0, end - 1) + 1
        open_quote ^= block.count(b'"', previous, end) % 2
        end = previous
    return end or last


def _read_workbook(path: Path) -> list[bytes]:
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
    width, merges = 1, _merged_downwards(sheet)
    carried: dict[int, tuple[int, str]] = {}  # by column: the last row of a merged cell, and its text
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_as_shown(cell) for cell in row]
        carried = {column: merged for column, merged in carried.items() if number <= merged[0]}
        if any(cells):
            for column, (_, text) in carried.items():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
        carried |= {c: (last, cells[c]) for c, last in merges.get(number, ()) if c < len(cells)}
        width = max(width, len(cells))
        if len(rows) >= MAX_ROWS or len(rows) * width > MAX_CELLS:
            raise ValueError(f"a sheet is over the limit of {MAX_CELLS:,} cells; save it as CSV")
        line = io.StringIO()
        if any(cells):
            csv.writer(line).writerow(cells)
        rows.append((line.getvalue().removesuffix("\r\n"), len(cells)))
    return "".join(f"{line and line + ',' * (width - size)}\n" for line, size in rows).encode()


def _merged_downwards(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """Return, by first row, the column (from 0) and the last row of each merged cell."""
    from openpyxl.utils import range_boundaries

    merges: dict[int, list[tuple[int, int]]] = {}
    with sheet._get_source() as xml:  # openpyxl lists merged cells only if it holds every cell in memory
        for span in _MERGED.findall(xml.read()):
            left, top, _, bottom = range_boundaries(span.decode())
            merges.setdefault(top, []).append((left - 1, bottom))
    return merges


def _as_shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # an id such as 007
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.timedelta) and value >= datetime.timedelta():
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
    if (
        isinstance(value, datetime.time)
        and not value.second
        and re.fullmatch("hh?:mm(;@)?", cell.number_format)
    ):
        return f"{value.hour}:{value.minute:02}"  # Excel takes a typed 1:05 for hours and minutes
    return str(value)

"""Writing files without costing the user one.

Every public function that writes a file first takes it with `claim`, and then writes it with `whole_file`.

A file is replaced only if it is plainly mien's own earlier result of the same kind. Tables, episodes,
reports and `.mien` files show that in their content. Other formats have no place for such a mark, or must
look exactly like another tool's, so mien notes a digest of each in the user's cache folder. A file that was
edited afterwards no longer matches its digest, and is then the user's.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from mien.errors import MienError, UsageError

PathLike = str | os.PathLike[str]

_MARK_BYTES = 2**16  # at the start of a text file, or at the end of a Parquet file
# The header as mien writes it, then a quoted cell. Spreadsheets, R and pandas all quote differently.
_TEXT_MARKS = {
    "table": re.compile(rb'source,(?:.*,)?frame,time,face,.*,AU43_right(?:,[xyz]_\d+)*\n"'),
    "episodes": re.compile(rb'source,(?:.*,)?face,kind,event,onset,.*,complete\n(?:"|\Z)'),
    "report": re.compile(rb"<!doctype html>\n.*<title>[^<]*mien report</title>", re.DOTALL),
}
_ARCHIVE_KINDS = {"trained": "model", "registration": "registration"}


def cache_folder() -> Path:
    """Return the folder in which mien keeps things between runs."""
    if folder := os.environ.get("MIEN_CACHE"):
        return Path(folder)
    import platformdirs

    return platformdirs.user_cache_path("mien")


def check_suffix(path: PathLike, suffixes: Collection[str]) -> str:
    """Return an output's suffix in lower case. Refuse one that is not among `suffixes`."""
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise UsageError(f"{path}: the name must end in {' or '.join(suffixes)}.")
    return suffix


@contextmanager
def whole_file(path: PathLike, drafts: Path | None = None) -> Iterator[Path]:
    """Yield a hidden draft with the suffix of `path`, and move it there if the block succeeds.

    The draft lies in the folder `drafts`, or else beside `path`. A replaced file keeps its permissions, and
    a link keeps pointing at it.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    folder = drafts if drafts and not Path(path).is_symlink() else target.parent
    draft = folder / f".{target.stem[:50]}.{secrets.token_hex(4)}{Path(path).suffix}"
    try:
        if target.exists():
            draft.touch(0o600)  # the earlier file may have been private
        yield draft
        if target.exists():
            with suppress(AttributeError, OSError):  # Windows has no groups, and the user may not be in it
                os.chown(draft, -1, target.stat().st_gid)
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def claim(
    outputs: Iterable[tuple[PathLike | None, str]],
    inputs: Iterable[object] = (),
    *,
    overwrite: bool = False,
    folder: PathLike | None = None,
) -> Iterator[Callable[[Path], None]]:
    """Check that `outputs` may be written, and keep other runs away from them during the block.

    Parameters
    ----------
    outputs
        Each file with the kind of result that it will hold, such as "table" or "overlay". A file that is
        None was not asked for.
    inputs
        What the run reads. No output may be one of these, even with `overwrite`. Items that are not paths
        are ignored.
    overwrite
        Whether to replace files that are not mien's own earlier results.
    folder
        A folder that takes many of the outputs. It is locked once for all of them.

    Yields
    ------
    callable
        Notes a finished output as mien's own. That happens anyway when the block ends, so only a long run
        with many outputs, which may be killed, needs to call it.
    """
    named = [(Path(path), kind) for path, kind in outputs if path is not None]
    for file, count in Counter(path.resolve() for path, _ in named).items():
        if count > 1:
            raise UsageError(f"{count} outputs would be named {file}.")
    kinds = dict(named)
    _check_replaceable(kinds, inputs, overwrite)
    del inputs  # there may be very many, and the block may be long
    places = [Path(folder)] if folder is not None else []
    locks = {place / ".mien.lock": place for place in places}
    for path in kinds:
        if not any(path.is_relative_to(place) for place in places):
            locks[path.resolve().with_name(f".{path.resolve().name[:100]}.lock")] = path
    noted = {path: _identity(path) for path in kinds}

    def note(path: Path) -> None:
        if _identity(path) != noted[path] and path.is_file():
            noted[path] = _identity(path)
            _note_as_own(path, kinds[path])

    with ExitStack() as stack:
        for lock, output in locks.items():
            stack.enter_context(_locked(lock, output))
        try:
            yield note
        finally:
            for path in kinds:
                note(path)


def result_kind(path: Path) -> str | None:
    """Return the kind of result that mien wrote to `path`, or None if the file is not plainly mien's."""
    try:
        if kind := _marked_kind(path):
            return kind
        notes = _notes_for(path)
        # Few files have the size of a result, so that few are read to the end.
        return (notes / _digest(path)).read_text() if notes.is_dir() else None
    except OSError:
        return None


def _check_replaceable(kinds: Mapping[Path, str], inputs: Iterable[object], overwrite: bool) -> None:
    existing = [path for path in kinds if path.exists()]
    if not existing:
        return
    read = {_identity(Path(item))[:2] for item in inputs if isinstance(item, str | os.PathLike)}
    for path in existing:
        if _identity(path)[:2] in read:
            raise UsageError(f"{path} is also an input, and would be replaced. Choose another output.")
    for path in existing:
        if not path.is_file():
            raise UsageError(f"{path} is {'a folder' if path.is_dir() else 'not a file'}. Name a file.")
        if not overwrite and path.stat().st_size and result_kind(path) != kinds[path]:
            raise UsageError(
                f"{path} exists, and is not an earlier result of this kind ({kinds[path]}) as mien wrote it. "
                "Choose another name, or give --overwrite (overwrite=True in Python) to replace it."
            )


def _identity(path: Path) -> tuple[int, ...]:
    """Return a file's device and inode, then what changes when it is written; nothing if it is missing."""
    try:
        state = path.stat()
    except OSError:
        return ()
    return state.st_dev, state.st_ino, state.st_size, state.st_mtime_ns


def _marked_kind(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix == ".mien":
        with suppress(KeyError, TypeError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return _ARCHIVE_KINDS.get(json.loads(archive.open("header.json").read(_MARK_BYTES))["kind"])
    elif suffix == ".parquet":
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - _MARK_BYTES, 0))
            footer = file.read()
        # A table that went through Arrow again can keep mien's key, but it gains Arrow's own.
        return "table" if b"mien.table.version" in footer and b"ARROW:schema" not in footer else None
    elif suffix in (".csv", ".html", ".htm"):
        with path.open("rb") as file:
            head = file.read(_MARK_BYTES)
        return next((kind for kind, mark in _TEXT_MARKS.items() if mark.match(head)), None)
    return None


def _notes_for(path: Path) -> Path:
    return cache_folder() / "results" / str(path.stat().st_size)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _note_as_own(path: Path, kind: str) -> None:
    with suppress(OSError):  # with no note, the next run asks for --overwrite
        if _marked_kind(path) != kind:
            notes = _notes_for(path)
            notes.mkdir(parents=True, exist_ok=True)
            (notes / _digest(path)).write_text(kind)


@contextmanager
def _locked(lock: Path, output: Path) -> Iterator[None]:
    """Hold the file `lock`. Making it also shows, before any work, that its folder can be written."""
    made = [folder for folder in lock.parents if not folder.exists()]
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        file = lock.open("ab")
    except OSError as error:
        raise MienError(f"{output} cannot be written: {error.strerror or error}.") from error
    with file:
        if not _acquire(file, lock):
            raise UsageError(f"another run is writing {output}. Wait for it, or choose another output.")
        try:
            yield
        finally:
            if os.name == "nt":  # Windows removes no open file
                file.close()
            with suppress(OSError):
                lock.unlink()
                for folder in made:
                    folder.rmdir()  # only if the run left it empty


def _acquire(file: IO[bytes], lock: Path) -> bool:
    import portalocker

    try:
        portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
    except portalocker.AlreadyLocked:
        return False
    except portalocker.LockException:
        return True  # some network file systems have no locks
    return _identity(lock)[1:2] == (os.fstat(file.fileno()).st_ino,)  # its last holder may have removed it

"""Writing files so that a crash leaves the old one or the new one, and reading them back."""

import csv
import errno
import hashlib
import json
import os
import stat
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import msgspec

from vcm_lightning.errors import VcmError, first_line

_ABSENT = errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that becomes `path` only once whole. `durable` also guards against a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_partial_files(folder: Path) -> None:
    """What a kill left half written. Nobody else may be writing in the folder."""
    for path in folder.rglob(".*.partial"):
        path.unlink()


def write_bytes(path: Path, content: bytes | memoryview, durable: bool = True) -> None:
    with replacing(path, durable) as file:
        file.write(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, (json.dumps(content, indent=1, ensure_ascii=True) + "\n").encode())


def csv_text(rows: list[dict[str, Any]], quoted: bool = False) -> str:
    """`quoted` keeps a spreadsheet from starting a cell at a semicolon inside users' text."""
    text = StringIO()
    text.write(",".join(rows[0]) + "\n")
    quoting: Any = csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL
    writer = csv.DictWriter(text, rows[0], lineterminator="\n", quoting=quoting)
    writer.writerows(rows)
    return text.getvalue()


def csv_lines(rows: list[list[str]]) -> str:
    """All quoted, so that no spreadsheet starts a cell at a semicolon."""
    csv.writer(text := StringIO(), lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def write_csv(path: Path, rows: list[dict[str, Any]], quoted: bool = False) -> None:
    write_bytes(path, csv_text(rows, quoted).encode(errors="backslashreplace"), durable=False)


def check_version(content: Any, newest: int, path: object) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise VcmError(f"{path}: not written by vcm (it has no format_version)")
    if version > newest:
        raise VcmError(f"{path}: format version {version} needs a newer vcm-lightning")


@contextmanager
def damage_named(path: Path, advice: str = "") -> Iterator[None]:
    """For taking one of our own files apart. A bad copy or an edit can leave anything in it."""
    try:
        yield
    except (
        AttributeError,
        BadZipFile,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        zlib.error,
    ) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise VcmError(f"{path}: damaged{advice and '; '}{advice} ({reason})") from error


def require_utf8_name(name: str | Path) -> None:
    """For what has to go into a config."""
    try:
        str(name).encode()
    except UnicodeEncodeError:
        shown = os.fsencode(name).decode(errors="backslashreplace")
        raise VcmError(f"{shown}: the name is not UTF-8; rename it") from None


def require_at_most(path: Path, megabytes: int, size: int | None = None) -> None:
    if (path.stat().st_size if size is None else size) > megabytes * 10**6:
        raise VcmError(f"{path}: larger than the limit of {megabytes:,} MB")


def read_bytes(path: Path, megabytes: int) -> bytes:
    status = path.stat()
    require_at_most(path, megabytes, status.st_size)
    with path.open("rb") as file:  # A pipe's length shows only in reading it.
        content = file.read(-1 if stat.S_ISREG(status.st_mode) else megabytes * 10**6 + 1)
    require_at_most(path, megabytes, len(content))
    return content


def read_json(path: Path, newest_version: int, megabytes: int = 1000) -> dict[str, Any]:
    """One of our own JSON files, each of which carries a `format_version`."""
    try:
        content = json.loads(read_bytes(path, megabytes))
    except (ValueError, RecursionError) as error:
        raise VcmError(f"{path}: not valid JSON ({first_line(error)})") from error
    check_version(content, newest_version, path)
    return content


def read_record[T](
    path: Path, kind: type[T], newest_version: int, upgrade: Callable[[Any], Any], megabytes: int
) -> T:
    """A JSON file of ours, from any version, with every field checked."""
    content = read_json(path, newest_version, megabytes)
    try:
        with damage_named(path):
            return msgspec.convert(upgrade(content), kind)
    except VcmError as error:
        raise error if error.__cause__ else VcmError(f"{path}: damaged ({error})") from None


def write_record(path: Path, record: Any, version: int) -> None:
    write_json(path, {"format_version": version} | msgspec.to_builtins(record))


def read_text(path: Path, megabytes: int = 20) -> str:
    """A user's UTF-8 text file, with or without a byte order mark."""
    try:
        text = TextIOWrapper(BytesIO(read_bytes(path, megabytes)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise VcmError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    if "\0" in text:
        raise VcmError(f"{path}: not UTF-8 text; save it as UTF-8")
    return text


def digest(*parts: object) -> str:
    """A short fingerprint of bytes, or of values with a stable `repr`."""
    state = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else repr(part).encode()
        state.update(len(content).to_bytes(8))
        state.update(content)
    return state.hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def exists(path: Path) -> bool:
    """Unlike `Path.exists` and its like, these raise for a place that may not be read."""
    return bool(_mode(path))


def is_file(path: Path) -> bool:
    return stat.S_ISREG(_mode(path))


def is_folder(path: Path) -> bool:
    return stat.S_ISDIR(_mode(path))


def matching(folder: Path, pattern: str) -> list[Path]:
    """`glob`, sorted and without `**`."""
    found = [folder]
    for part in pattern.split("/"):
        inside = (path for parent in found if is_folder(parent) for path in parent.iterdir())
        found = [path for path in inside if path.match(part)]
    return sorted(found)


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except OSError as error:
        if error.errno in _ABSENT:
            return 0
        raise

"""Size-limited reads, atomic writes, and the location of the built-in specs."""

import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sigref.errors import UsageError

T = TypeVar("T")
OutputRecognizer = Callable[[bytes], bool]  # whether a file that starts with these bytes may be replaced
MAX_BYTES = 1 << 30
HEAD_BYTES = 1 << 12
PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the specs inside the package; a checkout has them beside it.
SPECS_DIRECTORY = (
    PACKAGE_DIRECTORY / "specs" if (PACKAGE_DIRECTORY / "specs").is_dir() else PACKAGE_DIRECTORY.parent / "specs"
)


def shorten_path(path: Path) -> str:
    """Format `path` for messages: `sigref/NAME` for a built-in spec, relative if it is in the working directory."""
    if path.is_relative_to(SPECS_DIRECTORY):
        return f"sigref/{path.relative_to(SPECS_DIRECTORY).as_posix()}"
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write. If the block succeeds, that file replaces `path` and takes its mode."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".sigref-{os.urandom(6).hex()}")
    try:
        yield temporary_path
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """Return True if `path` can only be appended to: a device, a pipe, or one of this process's file descriptors."""
    return _parse_file_descriptor(path) is not None or (path.exists() and not path.is_file() and not path.is_dir())


def is_same_file_as_any(path: Path, others: Iterable[Path]) -> bool:
    """Return True if `path` and one of `others` are the same regular file, including through links."""
    return os.path.isfile(path) and any(os.path.isfile(other) and path.samefile(other) for other in others)  # noqa: PTH113


def require_writable(path: Path, inputs: Iterable[Path] = (), is_sigref_output: OutputRecognizer | None = None) -> None:
    """Raise UsageError if `path` is unwritable, is one of `inputs`, or has contents that `is_sigref_output` rejects.

    Call this before a long computation too, so that it fails early.
    """
    with _translate_write_errors(path):
        if is_same_file_as_any(path, inputs):
            raise UsageError(f"cannot write {path}: this run reads that file. Name another.")
        if is_stream(path):
            return
        directory = next(parent for parent in path.resolve().parents if parent.exists())
        has_permission = os.access(directory, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))
        if path.is_dir() or not directory.is_dir() or not has_permission:
            raise UsageError(f"cannot write {path}. Name a file in a writable directory.")
        if is_sigref_output and path.exists() and (head := read_head(path)).strip() and not is_sigref_output(head):
            raise UsageError(f"refusing to overwrite {path}, which is not an earlier export. Use another --out.")


@contextmanager
def open_output(
    path: Path, inputs: Iterable[Path] = (), is_sigref_output: OutputRecognizer | None = None
) -> Iterator[Path]:
    """Yield a temporary path whose contents atomically replace `path`, or are appended to it if it is a stream.

    Every output file that the user names is written through this. See `require_writable` for the other parameters.
    """
    require_writable(path, inputs, is_sigref_output)
    with _translate_write_errors(path):
        if not is_stream(path):
            with write_atomically(path) as temporary_path:
                yield temporary_path
            return
        with tempfile.TemporaryDirectory() as temporary_directory:
            temporary_path = Path(temporary_directory, "output")
            yield temporary_path
            descriptor = _parse_file_descriptor(path)
            for standard_stream in filter(None, (sys.stdout, sys.stderr)):
                standard_stream.flush()
            with (
                suppress(BrokenPipeError),  # the reader has closed the pipe, as `head` does
                temporary_path.open("rb") as source,
                path.open("ab") if descriptor is None else open(descriptor, "wb", closefd=False) as stream,
            ):
                shutil.copyfileobj(source, stream)


def write_text(path: Path, text: str, inputs: Iterable[Path] = ()) -> None:
    """Write `text` to `path` atomically, as UTF-8. Raise UsageError if `path` is one of `inputs`."""
    with open_output(path, inputs) as temporary_path:
        temporary_path.write_text(text, "utf-8", "backslashreplace", newline="")


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the contents of `path`, in hex."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_head(path: Path) -> bytes:
    """Return the first `HEAD_BYTES` bytes of `path`."""
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def _parse_file_descriptor(path: Path) -> int | None:
    """Return the file descriptor that `path` names, such as 1 for /dev/stdout, or None.

    Reopening such a path would not share the descriptor's offset, and so would overwrite a redirected log.
    """
    name = {"/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}.get(str(path), str(path))
    match = re.fullmatch(r"(?:/dev|/proc/self)/fd/(\d{1,9})", name)
    return int(match[1]) if match else None


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an OSError from the block as a UsageError that names `path`."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}.") from None


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    """Return the contents of `path`. Raise UsageError if it is unreadable or longer than `max_bytes`."""
    try:
        with path.open("rb") as file:
            contents = b"" if path.stat().st_size > max_bytes else file.read(max_bytes + 1)
            if max(len(contents), path.stat().st_size) > max_bytes:
                raise UsageError(f"{path}:1: the file exceeds the limit of {max_bytes >> 20:,} MB. Split it.")
            return contents
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None


def read_json(path: Path, record_type: type[T], version: str | tuple[str, ...]) -> T:
    """Read sigref's own JSON file `path` as a `record_type`. Its `format` must be, or be in, `version`."""
    return parse_json(path, read_bytes(path), record_type, version)


def parse_json(path: Path, contents: bytes, record_type: type[T], version: str | tuple[str, ...]) -> T:
    """Return `contents`, read from `path`, as a `record_type`. Its `format` must be, or be in, `version`."""
    accepted_formats = (version,) if isinstance(version, str) else version
    expected_format = accepted_formats[0]
    try:
        data = json.loads(contents)
    except (UnicodeError, json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON ({error}). It should be in the format {expected_format}.") from None
    actual_format = data.get("format") if isinstance(data, dict) else None
    if actual_format not in accepted_formats:
        raise UsageError(
            f"{path} has the format {actual_format}, not {expected_format}. "
            "Check the order of the files, or upgrade sigref."
        )
    return validate_json_data(path, record_type, data)


def validate_json_data(path: Path, record_type: type[T], data: Any) -> T:
    """Convert `data`, decoded from `path`, to a `record_type`. Raise UsageError with the first invalid key."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(record_type).validate_python(data)
    except ValidationError as validation_error:
        first_error = validation_error.errors()[0]
        key_path = ".".join(map(str, first_error["loc"]))
        raise UsageError(f"{path} is damaged at {key_path}: {first_error['msg']}.") from None

"""A best-effort disk cache: an entry that is missing, corrupt or unwritable is rebuilt.

It has a size limit, and evicts the least recently used entries. Eviction takes no lock: entries are written by atomic
rename and read whole, so removing one at any moment costs at most a rebuild.
"""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

from sigref.errors import UsageError
from sigref.storage.files import PACKAGE_DIRECTORY, write_atomically

LOCK_TIMEOUT_SECONDS = 25  # for another process to build an entry; that process may be suspended
DEFAULT_LIMIT_MB = 256
KEY_HASH_LENGTH = 24  # hex digits at the end of an entry's name
CHECKSUM_BYTES = 32  # the SHA-256 that precedes an entry's payload
HEADROOM_FRACTION = 1 / 16  # of the limit: what a process may write before it scans the directory again
# The directory may hold a user's files too, so only these names are evicted.
ENTRY_NAME = re.compile(r"[\w.]+-[0-9a-f]{24}")  # a file, or the directory of JAX's own cache
JAX_ENTRY_NAME = re.compile(r".+-[0-9a-f]{64}-cache")

_headroom_bytes: dict[Path, float] = {}  # by cache directory


def get_cache_directory() -> Path:
    """Return `SIGREF_CACHE_DIR`, or else the platform's user cache directory."""
    return Path(os.environ.get("SIGREF_CACHE_DIR") or platformdirs.user_cache_dir("sigref"))


def hash_files(paths: Iterable[Path]) -> str:
    """Return a hash of the contents of `paths`. Raise `ValueError` if there are none, as after a file has moved."""
    sorted_paths = sorted(paths)
    if not sorted_paths:
        raise ValueError("cannot make a cache key from an empty list of paths")
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted_paths)).hexdigest()


@cache
def hash_packages(*package_names: str) -> str:
    """Return a hash of all the Python source in these packages of sigref, for use in a cache key."""
    package_directories = [PACKAGE_DIRECTORY / name for name in package_names]
    return "".join(hash_files(directory.rglob("*.py")) for directory in package_directories)


def _get_entry_path(name: str, key: object) -> Path:
    full_key = name, key, sys.platform, sys.implementation.cache_tag  # a pickled `Path` depends on the last two
    key_hash = hashlib.sha256(repr(full_key).encode()).hexdigest()[:KEY_HASH_LENGTH]
    return get_cache_directory() / f"{name}-{key_hash}"


def is_cached(name: str, key: object) -> bool:
    """Return True if a readable entry exists for `name` and `key`. Its checksum is not verified."""
    return os.access(_get_entry_path(name, key), os.R_OK)


def get_or_build(name: str, key: object, build: Callable[[], bytes]) -> bytes:
    """Return the cached payload for `name` and `key`; on a miss, call `build` and store its result.

    The repr of `key` must cover everything that `build` depends on. A lock lets only one of several concurrent callers
    build the entry.
    """
    path = _get_entry_path(name, key)
    if (payload := _read_entry(path)) is not None:
        return payload
    with _acquire_lock(path):
        if (payload := _read_entry(path)) is None:
            payload = build()
            with suppress(OSError), write_atomically(path) as temporary_path:
                temporary_path.write_bytes(_compute_checksum(path, payload) + payload)
            _record_write(path.parent, len(payload) + CHECKSUM_BYTES)
    return payload


def get_size_limit() -> float:
    """Return the cache's size limit in bytes, from `SIGREF_CACHE_MAX_MB`."""
    text = os.environ.get("SIGREF_CACHE_MAX_MB") or DEFAULT_LIMIT_MB
    with suppress(ValueError):
        if (limit_mb := float(text)) >= 0:
            return limit_mb * 2**20
    raise UsageError(f"SIGREF_CACHE_MAX_MB must be a number of megabytes, 0 or more, not {text!r}.")


def trim_cache() -> None:
    """Remove the least recently used entries until the cache is below its size limit by the headroom."""
    limit_bytes = get_size_limit()
    cache_directory = get_cache_directory()
    _headroom_bytes[cache_directory] = limit_bytes * HEADROOM_FRACTION
    total_bytes = 0
    for _, size, path in sorted(_scan_entries(cache_directory, ENTRY_NAME), reverse=True):
        total_bytes += size
        if total_bytes > limit_bytes * (1 - HEADROOM_FRACTION):
            with suppress(OSError):
                Path(path).unlink()


def _record_write(cache_directory: Path, size: int) -> None:
    """Trim the cache on this process's first write, and whenever its writes have used up the headroom."""
    remaining_bytes = _headroom_bytes.get(cache_directory, 0) - size
    _headroom_bytes[cache_directory] = remaining_bytes
    if remaining_bytes < 0:
        trim_cache()


def _scan_entries(parent: str | Path, name_pattern: re.Pattern[str]) -> Iterator[tuple[int, int, str]]:
    """Yield the time of last use, the size and the path of each entry in `parent` that `name_pattern` matches."""
    with suppress(OSError), os.scandir(parent) as children:
        for child in children:
            if name_pattern.fullmatch(child.name):
                with suppress(OSError):  # another process has evicted it
                    if child.is_dir(follow_symlinks=False):
                        yield from _scan_entries(child.path, JAX_ENTRY_NAME)
                    else:
                        status = child.stat(follow_symlinks=False)  # JAX's reads update only the access time
                        yield max(status.st_mtime_ns, status.st_atime_ns), status.st_size, child.path


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    """Return the SHA-256 of the key hash in `path` and of `payload`, so that a renamed entry is invalid too."""
    return hashlib.sha256(path.name[-KEY_HASH_LENGTH:].encode() + payload).digest()


def _read_entry(path: Path) -> bytes | None:
    """Return the payload stored at `path`, or None if it is unreadable or its checksum is wrong."""
    with suppress(OSError):
        contents = path.read_bytes()
        payload = contents[CHECKSUM_BYTES:]
        if contents[:CHECKSUM_BYTES] == _compute_checksum(path, payload):
            with suppress(OSError):  # a read-only cache
                os.utime(path)  # the time of last use, since many file systems do not update access times
            return payload
    return None


@contextmanager
def _acquire_lock(path: Path) -> Iterator[None]:
    """Lock the entry at `path` against other threads and processes. The OS releases the lock if its holder dies."""
    from filelock import FileLock  # imported only on a cache miss

    lock_path = path.with_name(f".{path.name}.lock")
    with ExitStack() as exit_stack:
        with suppress(OSError, NotImplementedError):  # a timeout, or a file system without locks
            exit_stack.enter_context(FileLock(lock_path).acquire(LOCK_TIMEOUT_SECONDS, poll_interval=0.01))
        yield
    with suppress(OSError):
        lock_path.unlink()  # later callers find the entry, and need no lock

"""The disk cache: locking between concurrent builders, eviction, and cache keys."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sigref.errors import UsageError
from sigref.formats.registry import ALL_FLOATS
from sigref.jit import native
from sigref.storage import cache

BUILDER_SCRIPT = """
from sigref.storage.cache import get_or_build
get_or_build("entry", 1, lambda: print(flush=True) or input().encode())
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGREF_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def builder():
    """Yield a process that holds the entry's lock, and stores the line that it reads from stdin as the payload."""
    with subprocess.Popen(
        [sys.executable, "-c", BUILDER_SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        yield process
        process.kill()


def test_get_or_build_waits_for_concurrent_builder(builder, empty_cache):
    threading.Timer(0.2, os.write, [builder.stdin.fileno(), b"from builder\n"]).start()
    assert cache.get_or_build("entry", 1, lambda: b"from test") == b"from builder"
    builder.wait()
    assert len(list(empty_cache.iterdir())) == 1


def test_get_or_build_rebuilds_after_builder_is_killed(builder):
    with ThreadPoolExecutor() as executor:
        future = executor.submit(cache.get_or_build, "entry", 1, lambda: b"from test")
        builder.kill()
        assert future.result(cache.LOCK_TIMEOUT_SECONDS / 2) == b"from test"


def test_get_or_build_rebuilds_after_lock_timeout(builder, monkeypatch):
    monkeypatch.setattr(cache, "LOCK_TIMEOUT_SECONDS", 0.05)
    assert cache.get_or_build("entry", 1, lambda: b"from test") == b"from test"


def test_format_pickle_does_not_reference_ml_dtypes():
    bfloat16 = ALL_FLOATS["bfloat16"]
    assert bfloat16.native_dtype.name == "bfloat16"
    assert b"ml_dtypes" not in pickle.dumps(bfloat16)
    assert pickle.loads(pickle.dumps(bfloat16)) is bfloat16


def store_entry(key):
    """Store or read an entry of 0.1 MB."""
    return cache.get_or_build("entry", key, lambda: bytes([key]) * 100_000)


def test_get_or_build_evicts_least_recently_used_entries(empty_cache, monkeypatch):
    monkeypatch.setenv("SIGREF_CACHE_MAX_MB", "1")
    for key in range(9):
        store_entry(key)
        os.utime(cache._get_entry_path("entry", key), (key, key))
    store_entry(0)
    for key in range(9, 13):
        store_entry(key)
        assert sum(path.stat().st_size for path in empty_cache.iterdir()) <= 2**20
    assert [key for key in range(13) if not cache.is_cached("entry", key)] == [1, 2, 3, 4]


def test_trim_cache_removes_only_cache_entries(empty_cache, monkeypatch):
    jax_directory = empty_cache / f"jax-{'0' * 24}"
    jax_directory.mkdir(parents=True)
    user_files = [empty_cache / "notes.txt", jax_directory / "notes.txt"]
    for path in [*user_files, jax_directory / f"jit_sigmoid-{'a' * 64}-cache"]:
        path.write_text("contents")
    store_entry(0)
    monkeypatch.setenv("SIGREF_CACHE_MAX_MB", "0")
    cache.trim_cache()
    assert {path for path in empty_cache.rglob("*") if path.is_file()} == set(user_files)


def test_get_or_build_returns_payload_during_concurrent_eviction(monkeypatch):
    monkeypatch.setenv("SIGREF_CACHE_MAX_MB", "0.25")
    keys = [index * index % 11 for index in range(200)]
    with ThreadPoolExecutor(4) as executor:
        for key, payload in zip(keys, executor.map(store_entry, keys), strict=True):
            assert payload == bytes([key]) * 100_000


def test_get_or_build_does_not_scan_directory_on_hit(monkeypatch):
    store_entry(1)
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_headroom_bytes", {})  # as in a new process
        patch.setattr(os, "scandir", lambda _: pytest.fail("the directory was scanned"))
        store_entry(1)


@pytest.mark.parametrize("text", ["1G", "-1", "nan"])
def test_get_size_limit_rejects_invalid_value(monkeypatch, text):
    monkeypatch.setenv("SIGREF_CACHE_MAX_MB", text)
    with pytest.raises(UsageError, match="SIGREF_CACHE_MAX_MB"):
        cache.get_size_limit()


def test_object_code_is_not_shared_between_target_triples(monkeypatch):
    monkeypatch.setattr(native, "get_cache_key", native.get_cache_key.__wrapped__)
    for triple in ("x86_64-pc-windows-msvc", "x86_64-unknown-linux-gnu"):
        monkeypatch.setattr(native.llvm, "get_process_triple", lambda triple=triple: triple)
        monkeypatch.setattr(native, "_compile_in_subprocess", lambda *_, triple=triple: triple.encode())
        assert native._get_object_code("module.loop", ()) == triple.encode()


def test_hash_packages_rejects_a_missing_package():
    with pytest.raises(ValueError, match="empty list"):
        cache.hash_packages("formats", "moved_elsewhere")

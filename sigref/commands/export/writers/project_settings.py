"""Detects the package name and JUnit version of the project that a test is exported into."""

import re
from collections.abc import Iterator
from pathlib import Path

from sigref.storage.files import read_head

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)


def _read_user_sources(directory: Path, suffix: str) -> Iterator[str]:
    """Yield the text, without comments, of each user source file in `directory` whose name ends with `suffix`."""
    for path in sorted(candidate for candidate in directory.glob(f"[!._]*{suffix}") if candidate.is_file()):
        head = read_head(path)
        if b"sigref test vectors" not in head and not re.search(rb"(?m)^//(go:| \+)build ignore", head):
            yield _COMMENT.sub("", path.read_text("utf-8-sig", "replace"))


def detect_go_package(directory: Path) -> str:
    """Return the package of the Go files in `directory`, or `main` if there are none."""
    matches = (re.match(r"\s*package\s+(\w+)", text) for text in _read_user_sources(directory, ".go"))
    return next((match[1].removesuffix("_test") for match in matches if match), "main")


def detect_java_package(directory: Path) -> str:
    """Return the package of the classes in `directory`, or else the one that the Maven or Gradle layout implies."""
    for text in _read_user_sources(directory, ".java"):
        if declaration := re.match(r"\s*package\s+([\w.]+)", text):
            return declaration[1]
    layout_match = re.search(r"/src/\w+/java/([A-Za-z_]\w*(?:/[A-Za-z_]\w*)*)$", directory.resolve().as_posix())
    return layout_match[1].replace("/", ".") if layout_match else ""


def detect_junit_package(directory: Path) -> str:
    """Return the package of `@Test`: JUnit 4's if a class in `directory` imports it, and otherwise JUnit 5's."""
    uses_junit4 = any(
        re.search(r"import\s+org\.junit\.(Test|\*)", text) for text in _read_user_sources(directory, ".java")
    )
    return "org.junit" if uses_junit4 else "org.junit.jupiter.api"

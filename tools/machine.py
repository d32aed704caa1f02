"""Describe the host machine, and publish the tables of the benchmark and the survey in the docs."""

import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from sigref.jit import native
from sigref.system import count_cpus

ROOT = Path(__file__).parent.parent


def describe_machine(packages: Iterable[str]) -> str:
    """Return a sentence that names the CPU, the operating system and the versions of Python and `packages`."""
    cpu, features, *_ = native.get_cache_key()
    simd_extension = next(
        (name for name in ("avx512f", "avx2", "sve", "neon") if f"+{name}" in features), "no known SIMD extension"
    )
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return (
        f"{count_cpus()} cores of {platform.machine()} ({cpu}, {simd_extension}), {platform.system()}, Python "
        f"{platform.python_version()}, {versions}."
    )


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return `header` and `rows` as a Markdown table."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def publish_section(page: str, name: str, text: str) -> None:
    """Replace the lines of `page` between `<!-- name -->` and the next `<!-- end -->` with `text`."""
    path = ROOT / page
    section_pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    path.write_text(
        section_pattern.sub(lambda match: f"{match[1]}{text}\n{match[2]}", path.read_text("utf-8")), "utf-8"
    )

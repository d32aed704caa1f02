"""Finds the spec files of a run, and loads their scenarios."""

import pickle
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path

from sigref.config.options import SPEC_SUFFIXES
from sigref.errors import UsageError
from sigref.functions.catalog import BUILT_IN, Catalog
from sigref.spec.scenario import Scenario
from sigref.storage.cache import get_or_build, hash_files, hash_packages
from sigref.storage.files import SPECS_DIRECTORY, shorten_path


def find_spec_files(paths: Sequence[str | Path]) -> list[Path]:
    """Return the files in `paths`, and the spec files under its directories; the built-in specs if it is empty."""
    files: list[Path] = []
    for path in map(Path, paths or [SPECS_DIRECTORY]):
        matches = sorted(file for file in path.rglob("*") if file.name.endswith(SPEC_SUFFIXES) and file.name[0] != ".")
        if path.is_dir() and not matches:
            raise UsageError(f"there is no *{SPEC_SUFFIXES[0]} file under {path}.")
        files += matches or [path]
    return list({path.resolve(): path for path in files}.values())


def load_scenarios(paths: Sequence[str | Path] = (), catalog: Catalog = BUILT_IN) -> list[Scenario]:
    """Return the scenarios of `find_spec_files(paths)`, whose function names are resolved in `catalog`."""
    return deduplicate_scenarios(
        scenario for path in find_spec_files(paths) for scenario in load_spec_file(path, catalog)
    )


def load_spec_file(path: Path, catalog: Catalog = BUILT_IN) -> list[Scenario]:
    """Return the scenarios in `path`. A built-in file is cached, so that most runs need not import YAML or pydantic."""

    def parse_file() -> list[Scenario]:
        from sigref.spec import spec_parser

        return deduplicate_scenarios(spec_parser.parse_spec_file(path, catalog))

    if path.parent != SPECS_DIRECTORY or not path.is_file():
        return parse_file()
    key = (
        str(path),
        _hash_sources(),
        [function.name for function in catalog.all_functions],
        [definition.to_json() for definition in catalog.user_definitions],
    )
    return list(_unpickle_scenarios(get_or_build("scenarios", key, lambda: pickle.dumps(parse_file()))))


_unpickle_scenarios = lru_cache(maxsize=32)(pickle.loads)  # a process may run many checks


@cache
def _hash_sources() -> str:
    """Return a hash of the built-in specs and of the code that parses them."""
    return hash_files(SPECS_DIRECTORY.glob("*.yaml")) + hash_packages(
        "spec", "functions", "expressions", "storage", "formats"
    )


def deduplicate_scenarios(scenarios: Iterable[Scenario]) -> list[Scenario]:
    """Return `scenarios` without repeats of one object. Raise UsageError if two different ones have one name."""
    scenarios_by_name: dict[str, Scenario] = {}
    for scenario in scenarios:
        if (first := scenarios_by_name.setdefault(scenario.name, scenario)) is not scenario:
            raise UsageError(
                f"{shorten_path(scenario.path)}:{scenario.line}: the name {scenario.name!r} is also at "
                f"{shorten_path(first.path)}:{first.line}. Rename one."
            )
    return list(scenarios_by_name.values())

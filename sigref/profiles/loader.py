"""Loads profiles: the built-in ones by name, and a user's from its file."""

import json
from collections.abc import Container
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from sigref.errors import UsageError, make_unknown_name_error
from sigref.functions.catalog import BUILT_IN, Catalog, Trait
from sigref.profiles.model import Profile, ProfileRule, ProfileSet
from sigref.results.operation_result import ACCURACY_TIERS
from sigref.storage.cache import get_or_build, hash_files, hash_packages
from sigref.storage.files import SPECS_DIRECTORY

PROFILE_DIRECTORY = SPECS_DIRECTORY / "profiles"
PROFILE_SUFFIX = ".profile.yaml"


def list_builtin_profiles() -> list[str]:
    """Return the names of the built-in profiles: the accuracy tiers in order, then the others sorted."""
    names = sorted(path.name.removesuffix(PROFILE_SUFFIX) for path in PROFILE_DIRECTORY.glob(f"*{PROFILE_SUFFIX}"))
    return [*ACCURACY_TIERS, *(name for name in names if name not in ACCURACY_TIERS)]


@cache
def load_builtin_profile(name: str) -> Profile:
    """Return the built-in profile `name`. Raise `UsageError` if there is none."""
    if name not in list_builtin_profiles():
        raise make_unknown_name_error("profile", name, list_builtin_profiles())

    def build_json() -> bytes:
        profile = _read_profile(PROFILE_DIRECTORY / f"{name}{PROFILE_SUFFIX}", BUILT_IN, reserved_names=())
        return json.dumps(asdict(replace(profile, scenario_profile_name=profile.name))).encode()

    # Cached as JSON, so that a sweep does not import the YAML parser and pydantic.
    data = json.loads(get_or_build("profile", (name, _hash_sources()), build_json))
    rules = (
        ProfileRule(**rule | {"traits": rule["traits"] and list(map(Trait, rule["traits"]))}) for rule in data["rules"]
    )
    return Profile(**data | {"rules": tuple(rules)})


@cache
def _hash_sources() -> str:
    """Return a hash of everything that a parsed built-in profile depends on."""
    files = [*PROFILE_DIRECTORY.glob(f"*{PROFILE_SUFFIX}"), SPECS_DIRECTORY / "functions.yaml"]
    return hash_files(files) + hash_packages("profiles", "functions", "storage", "formats")


def load_profile(name_or_path: str, catalog: Catalog = BUILT_IN) -> Profile:
    """Return a built-in profile by its case-insensitive name, or read a profile file against `catalog`."""
    path = Path(name_or_path)
    if name_or_path.lower() not in list_builtin_profiles() and (path.suffix or path.is_file()):
        return _read_profile(path, catalog, reserved_names=list_builtin_profiles())
    return load_builtin_profile(name_or_path.lower())


def load_profile_set(name_or_path: str, max_ulp: float | None = None, catalog: Catalog = BUILT_IN) -> ProfileSet:
    """Return the profile `name_or_path`, with its tolerance replaced by `max_ulp` if given, and the accuracy tiers."""
    if max_ulp is not None and not 0 <= max_ulp <= 2.0**100:
        raise UsageError(f"--max-ulp must be a finite number, 0 or more, not {max_ulp}.")
    return ProfileSet(
        load_profile(name_or_path, catalog).with_max_ulp(max_ulp), tuple(map(load_builtin_profile, ACCURACY_TIERS))
    )


def _read_profile(path: Path, catalog: Catalog, reserved_names: Container[str]) -> Profile:
    from sigref.profiles import schema  # slow to import

    return schema.read_profile_file(path, catalog, load_builtin_profile, reserved_names)

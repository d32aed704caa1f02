"""Expands the targets of a run into report targets, each of which gets its own report.

A plain target is one report target. In a target file (a manifest), each entry with its own name, tolerance or input
range is one, and all the remaining entries together are another.
"""

import os
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

from sigref.config.settings import Settings, TargetSource
from sigref.errors import UsageError
from sigref.formats.registry import get_base_dtype_name
from sigref.functions.catalog import NAMED_FORMULA, Catalog
from sigref.functions.operation import Operation
from sigref.results.run_report import Omission, Report
from sigref.targets.base import TargetSpec
from sigref.targets.labels import TARGET_FILE_PATTERN

if TYPE_CHECKING:
    from sigref.targets.manifest import Manifest, TargetEntry


def expand_targets(settings: Settings, targets: Sequence[TargetSource]) -> list[Settings]:
    """Return the settings of each distinct report target in `targets`.

    Also set `settings.catalog` to the catalog that they share, which includes the functions that manifests define.
    """
    if not targets or not all(callable(target) or os.fspath(target).strip() for target in targets):
        raise UsageError("the target is empty. If it comes from a variable, check that the variable is set.")
    manifests = [_load_manifest(settings.for_target(target)) for target in targets]
    settings.catalog = _build_catalog(settings, [manifest for manifest in manifests if manifest])
    runs: dict[object, Settings] = {}
    for target, manifest in zip(targets, manifests, strict=True):
        target_settings = settings.for_target(target)
        for run in _split_manifest(target_settings, manifest) if manifest else [target_settings]:
            run.original_target = target_settings.target
            run.manifest_files = manifest.files if manifest else []
            runs.setdefault(run.target if isinstance(run.target, str) else id(run.target), run)
    for run in runs.values():
        run.has_sibling_reports = len(runs) > 1
    return list(runs.values())


def _load_manifest(settings: Settings) -> "Manifest | None":
    """Return the manifest that `settings.target` names, or None if it is another kind of target."""
    if not isinstance(settings.target, str) or not TARGET_FILE_PATTERN.fullmatch(settings.target):
        return None
    from sigref.targets.manifest import Manifest  # slow to import

    return Manifest(
        TargetSpec(
            settings.target, settings.calls, settings.signature, settings.device, settings.grad, settings.directory
        )
    )


def _build_catalog(settings: Settings, manifests: Sequence["Manifest"]) -> Catalog:
    """Return the catalog of the functions in `settings` and `manifests`. An error names the entry that causes it."""
    option_files, option_functions = settings.definitions
    manifest_files = [path for manifest in manifests for path in manifest.definition_files]
    manifest_functions = [text for manifest in manifests for text in manifest.functions]
    files: list[str | os.PathLike[str]] = [*option_files, *manifest_files]
    try:
        return Catalog.from_sources(files, [*option_functions, *manifest_functions])
    except UsageError:
        formulas = [text for text in option_functions if NAMED_FORMULA.match(text)]
        Catalog.from_sources(files, formulas)  # raises if the error is not in an entry
        for manifest in manifests:
            manifest.locate_invalid_entry(files, formulas)
        raise


def _split_manifest(settings: Settings, manifest: "Manifest") -> list[Settings]:
    """Return the settings of each group of entries in `manifest` that `--function` and `--dtype` select."""
    groups = manifest.group_entries(settings.catalog)
    if list(groups) == [None]:
        return [settings.for_target(settings.target, dtype=_restore_dtype_spellings(settings.dtypes, groups[None]))]
    requested_pairs = list(product(settings.functions or [""], settings.dtypes or [""]))  # "" matches any
    pairs_by_group = {
        name: [
            pair
            for pair in requested_pairs
            if any(entry.includes_operation(*pair, settings.catalog) for entry in entries)
        ]
        for name, entries in groups.items()
    }
    for pair in requested_pairs:
        if not any(pair in pairs for pairs in pairs_by_group.values()):
            raise UsageError(f"cannot check {' '.join(pair).strip()}: {settings.target} does not list it.")
    runs = []
    for name, entries in groups.items():
        pairs = pairs_by_group[name]
        if not pairs or (overrides := _resolve_overrides(settings, manifest, entries[0])) is None:
            continue
        functions = list(dict.fromkeys(function for function, _ in pairs if function))
        dtypes = _restore_dtype_spellings(list(dict.fromkeys(dtype for _, dtype in pairs if dtype)), entries)
        runs.append(settings.for_target(manifest.format_label(name), function=functions, dtype=dtypes, **overrides))
    if not runs:
        raise UsageError(f"no entry of {settings.target} has inputs from --from to --to. Widen them.")
    return runs


def _restore_dtype_spellings(dtypes: Sequence[str], entries: Sequence["TargetEntry"]) -> list[str]:
    """Return `dtypes` as `entries` spell them: `--dtype int16` selects an entry in q3.12, which keeps its scale."""
    spellings = {get_base_dtype_name(dtype): dtype for entry in entries for dtype in entry.dtype}
    return [spellings.get(dtype, dtype) for dtype in dtypes]


def _resolve_overrides(settings: Settings, manifest: "Manifest", entry: "TargetEntry") -> dict[str, Any] | None:
    """Return the options that `entry` overrides, or None if its input range and the run's are disjoint.

    The entry's tolerance replaces the run's, and the two input ranges are intersected.
    """
    overrides: dict[str, Any] = {"max_ulp": entry.max_ulp} if entry.max_ulp is not None else {}
    if entry.profile:
        overrides = {"profile": manifest.resolve_profile(entry), "max_ulp": entry.max_ulp}
    lower_bounds = [bound for bound in (entry.low, settings.low) if bound]
    upper_bounds = [bound for bound in (entry.high, settings.high) if bound]
    if not (settings.bounds and (entry.low or entry.high)):
        return overrides | {"low": next(iter(lower_bounds), None), "high": next(iter(upper_bounds), None)}
    quantization = entry.resolve_quantization(settings.quantization)
    input_format = Operation.from_names(settings.catalog.listed_functions[0], entry.dtype[0], quantization).input_format
    values = {text: input_format.decode_scalar(input_format.parse_code(text)) for text in lower_bounds + upper_bounds}
    low = max(lower_bounds, key=values.__getitem__, default=None)
    high = min(upper_bounds, key=values.__getitem__, default=None)
    if low and high and values[low] > values[high]:
        return None
    return overrides | {"low": low, "high": high}


def drop_unselected_entries(runs: Sequence[Settings], reports: Sequence[Report]) -> list[Report]:
    """Return `reports`, one for each of `runs`, without those of manifest entries for which no scenario was selected.

    Such an entry is listed as not covered in a sibling's report, as a module's function would be. It keeps its own
    report, which has no verdict, unless its siblings checked every function and dtype that was requested for it.
    """
    runs_with_results = [(run, report) for run, report in zip(runs, reports, strict=True) if report.results]
    retained_reports = []
    for run, report in zip(runs, reports, strict=True):
        siblings = [
            sibling for other_run, sibling in runs_with_results if other_run.original_target == run.original_target
        ]
        checked_names = {
            name for sibling in siblings for result in sibling.results for name in (result.function, result.dtype)
        }
        if (
            not (report.results or report.gaps or report.problems)
            and all(outcome.status == "not covered" for outcome in report.scenarios)
            and siblings
            and checked_names >= {*report.asked.functions, *map(get_base_dtype_name, report.asked.dtypes)}
        ):
            siblings[-1].omissions.append(Omission(report.target, "no scenario was selected for it"))
        else:
            retained_reports.append(report)
    return retained_reports

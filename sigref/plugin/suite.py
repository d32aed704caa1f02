"""The spec files of a pytest session, and the node ids by which they are printed and can be selected."""

import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from sigref.functions.catalog import Catalog
from sigref.spec import loader
from sigref.spec.scenario import Scenario
from sigref.storage.files import SPECS_DIRECTORY

KNOWN_FAILURES_NODE_ID = "sigref::known_failures_all_match"


class SpecSuite:
    """Loads and selects spec files.

    `paths` are the built-in specs, or those of --sigref-specs. They are added to the session if `adds_specs` is true.
    pytest finds any other spec file as it finds tests.
    """

    def __init__(self, config: pytest.Config, paths: Sequence[Path], catalog: Catalog, *, adds_specs: bool) -> None:
        self._config = config
        self._catalog = catalog
        self._adds_specs = adds_specs
        self._scenarios_by_path: dict[Path, list[Scenario]] = {}
        self.node_id_by_path = {path.resolve(): self._make_node_id(path.resolve()) for path in paths}
        self.added_paths: list[Path] = []
        self.requested_tests: dict[Path, list[str]] = {}  # from pytest's arguments; "" means all of a file's tests
        self.missing_node_ids: list[str] = []
        self.has_node_id_arguments = False  # if so, no other spec is added
        self.has_known_failures_argument = False

    def load_file(self, path: Path) -> list[Scenario]:
        """Return the scenarios in the spec file `path`, which is read only once."""
        if path.resolve() not in self._scenarios_by_path:
            self._scenarios_by_path[path.resolve()] = loader.load_spec_file(path, self._catalog)
        return self._scenarios_by_path[path.resolve()]

    def load_all_files(self) -> list[Scenario]:
        """Return the distinct scenarios in the suite's `paths`."""
        scenarios = (scenario for path in self.node_id_by_path for scenario in self.load_file(path))
        return loader.deduplicate_scenarios(scenarios)

    @property
    def loaded_scenarios(self) -> list[Scenario]:
        """The scenarios of every file that has been loaded."""
        return [scenario for scenarios in self._scenarios_by_path.values() for scenario in scenarios]

    def extract_arguments(self) -> None:
        """Remove the suite's node ids from pytest's arguments, and choose `added_paths`.

        The node id of a built-in spec is not a path, so pytest cannot resolve it.
        """
        config = self._config
        path_by_printed_path = {config.rootpath / node_id: path for path, node_id in self.node_id_by_path.items()}
        remaining_arguments = []
        for argument in config.args:
            file_name, _, test_name = argument.partition("::")
            path = Path(os.path.normpath(config.invocation_params.dir / file_name))
            if test_name and path.suffix in (".yaml", ".yml"):
                self.has_node_id_arguments = True
            if f"{path.name}::{test_name}".partition("[")[0] == KNOWN_FAILURES_NODE_ID:
                self.has_node_id_arguments = True
                self.has_known_failures_argument = True
            elif path in path_by_printed_path and (test_name or not path.exists()):
                self.requested_tests.setdefault(path_by_printed_path[path], []).append(test_name)
                self.has_node_id_arguments = True
            else:
                remaining_arguments.append(argument)
        config.args[:] = remaining_arguments
        collected_paths = {Path(argument.partition("::")[0]).resolve() for argument in remaining_arguments}
        paths = self.node_id_by_path if self._adds_specs and not self.has_node_id_arguments else self.requested_tests
        self.added_paths = [path for path in paths if path not in collected_paths]

    def _make_node_id(self, path: Path) -> str:
        """Return the node id of the spec file `path`. A built-in spec's is independent of where sigref is installed."""
        if path.parent == SPECS_DIRECTORY:
            return f"sigref/{path.name}"
        if path.is_relative_to(self._config.rootpath):
            return path.relative_to(self._config.rootpath).as_posix()
        return f"sigref/{path.parent.name}/{path.name}"

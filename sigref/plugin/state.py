"""The state that the hooks, collectors and items of one pytest session share."""

from collections.abc import Hashable
from functools import cached_property

import pytest

from sigref.commands.check.runner import ScenarioRunner
from sigref.config import report_targets
from sigref.config.settings import Settings
from sigref.isolation.pool import Pool
from sigref.plugin.configuration import Configuration
from sigref.plugin.suite import SpecSuite
from sigref.report import result_files
from sigref.report.text_layout import escape_control_characters
from sigref.spec import loader

MAX_ACTIVE_RUNNERS = 4  # only these keep their workers. Items are sorted by target, so a worker seldom restarts.


class SessionState:
    """The settings, the spec files and a scenario runner for each target. Raises UsageError for invalid options."""

    def __init__(self, config: pytest.Config, requested: Configuration) -> None:
        self._config = config
        self.settings = Settings("check", requested.options, directory=requested.target_directory)
        self.target_settings = report_targets.expand_targets(self.settings, requested.targets or ["reference"])
        self.input_paths = [path for settings in self.target_settings for path in settings.input_paths]
        result_files.validate_output_paths(self.settings, self.input_paths)
        self.runners = [
            ScenarioRunner(settings, Pool(settings.request, settings.timeout)) for settings in self.target_settings
        ]
        spec_paths = loader.find_spec_files(self.settings.specs)
        adds_specs = bool(requested.targets) or "specs" in requested.flags
        self.suite = SpecSuite(config, spec_paths, self.settings.catalog, adds_specs=adds_specs)
        self.first_test_by_fault: dict[Hashable, str] = {}
        self.registered_markers: set[str] = set()
        self._active_runners: dict[int, ScenarioRunner] = {}  # least recently used first

    def activate_runner(self, target_index: int) -> ScenarioRunner:
        """Return the runner at `target_index`. If too many are active, release the least recently used one."""
        runner = self._active_runners.pop(target_index, self.runners[target_index])
        self._active_runners[target_index] = runner
        if len(self._active_runners) > MAX_ACTIVE_RUNNERS:
            self._active_runners.pop(next(iter(self._active_runners))).release_workers()
        return runner

    def close_pools(self) -> None:
        """Stop the workers of every target."""
        for runner in self.runners:
            runner.pool.close()

    def format_test_name(self, name: str, target_index: int, *parameters: str) -> str:
        """Return `name[parameters]`. If the session has several targets, the target is the last parameter."""
        if len(self.target_settings) > 1:
            parameters += (str(self.target_settings[target_index].target),)
        return escape_control_characters(f"{name}[{'-'.join(parameters)}]" if parameters else name)

    @cached_property
    def opt_in_text(self) -> str:
        """The -k expression and the test names among pytest's arguments, which may name an opt-in scenario."""
        test_names = (str(argument).partition("::")[2] for argument in self._config.invocation_params.args)
        return " ".join([self._config.getoption("keyword"), *test_names])


STATE_KEY = pytest.StashKey[SessionState]()

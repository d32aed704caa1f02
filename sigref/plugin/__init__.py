"""The pytest entry point. It loads in every pytest run, so it imports the session's modules only when needed."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pytest

from sigref.config.options import SPEC_SUFFIXES
from sigref.plugin import configuration

if TYPE_CHECKING:
    from sigref.plugin.session import SessionPlugin

SESSION_PLUGIN_NAME = "sigref-run"
YAML_SUFFIXES = (".yaml", ".yml")


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add sigref's flags and ini keys to `parser`."""
    configuration.add_options(parser)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Invalidate earlier result files before a conftest.py can fail to load."""
    configuration.invalidate_results(early_config, early_config.known_args_namespace)


def _get_session_plugin(config: pytest.Config) -> "SessionPlugin":
    """Return the session plugin of `config`, registering it on first use."""
    if not config.pluginmanager.has_plugin(SESSION_PLUGIN_NAME):
        from sigref.plugin.session import SessionPlugin

        config.pluginmanager.register(SessionPlugin(config), SESSION_PLUGIN_NAME)
    return cast("SessionPlugin", config.pluginmanager.get_plugin(SESSION_PLUGIN_NAME))


def pytest_configure(config: pytest.Config) -> None:
    """Validate sigref's ini keys, and register the session plugin if a target, a flag or a result file is given."""
    config.addinivalue_line("markers", "sigref: a scenario from a sigref spec")
    requested = configuration.Configuration(config, config.option)
    if requested.errors:
        raise pytest.UsageError(*(f"sigref: {error}" for error in requested.errors))
    if (requested.targets or requested.flags or requested.writes_results) and not config.option.help:
        _get_session_plugin(config)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collect `file_path` if it has a spec's suffix, or is a YAML argument of pytest with the key `sigref`."""
    is_yaml_argument = file_path.suffix in YAML_SUFFIXES and parent.session.isinitpath(file_path)
    if file_path.name.endswith(SPEC_SUFFIXES) or (is_yaml_argument and _has_sigref_key(file_path)):
        return _get_session_plugin(parent.config).make_file_collector(file_path, parent)
    return None


def _has_sigref_key(path: Path) -> bool:
    return b"\nsigref:" in b"\n" + path.read_bytes().lstrip(b"\xef\xbb\xbf")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Add to the session's collection the spec files that pytest does not find itself."""
    report = yield
    is_active = collector.config.pluginmanager.has_plugin(SESSION_PLUGIN_NAME)
    if isinstance(collector, pytest.Session) and report.passed and is_active:
        report.result += _get_session_plugin(collector.config).make_added_collectors(collector)
    return report


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node: Any, ids: Sequence[str]) -> None:
    """Register the session plugin in xdist's controller, which collects nothing, if a worker collected a spec."""
    if any(node_id.partition("::")[0].endswith(YAML_SUFFIXES) for node_id in ids):
        _get_session_plugin(node.config)

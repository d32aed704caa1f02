"""Declares the commands. Each imports its implementation when it runs, so that start-up stays fast."""

from pathlib import Path
from typing import Any

import click

import sigref
from sigref.cli import completion
from sigref.commands.export.output_formats import FORMATS
from sigref.config.options import ValueKind, list_command_options

LIST_TOPICS = ("functions", "types", "profiles", "scenarios", "presets")
SCHEMA_KINDS = ("spec", "functions", "profile", "target", "known-failures", "vectors", "result", "comparison")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(sigref.__version__)
def cli() -> None:
    """Check implementations of the sigmoid and related activation functions for conformance.

    Exit status: 0 conforms, 1 does not conform, 2 could not check.
    """


def add_shared_options(command: Any) -> Any:
    """Add to the click `command` the options that the option table lists for it, and return it."""
    for option in list_command_options(command.name):
        keywords: dict[str, Any] = {"help": option.help, "shell_complete": completion.get_completer(option)}
        if option.value_kind is ValueKind.FLAG:
            keywords["is_flag"] = True
        else:
            keywords["metavar"] = option.metavar
        is_repeatable = option.value_kind is ValueKind.TEXTS
        command.params.append(click.Option([option.flag, option.name], multiple=is_repeatable, **keywords))
    return command


TARGET_HELP = """\b
TARGET is one of:
  reference, torch, jax, scipy, onnxruntime   a preset
  file.py:name, package.module:name           a Python callable
  file.py, package.module                     every function that it defines by name
  lib.so:symbol                               a C function
  model.onnx, model.tflite                    a saved model
  exec:COMMAND                                a program in any language
  name.target.yaml                            several of these, or a tolerance for each
  name.target.yaml:entry                      one of its entries"""


@add_shared_options
@cli.command(epilog=TARGET_HELP)
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True, shell_complete=completion.complete_target)
def check(targets: tuple[str, ...], **options: Any) -> int:
    """Run the specs against each TARGET."""
    from sigref.cli import verdict_commands

    return verdict_commands.run_on_targets("check", targets, options)


@add_shared_options
@cli.command(epilog=TARGET_HELP)
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True, shell_complete=completion.complete_target)
def sweep(targets: tuple[str, ...], **options: Any) -> int:
    """Check every input of a type (float64 and two arguments: a seeded sample)."""
    from sigref.cli import verdict_commands

    return verdict_commands.run_on_targets("sweep", targets, options)


@add_shared_options
@cli.command(context_settings={"ignore_unknown_options": True})  # so that -100 is a number
@click.argument("function", shell_complete=completion.complete_function)
@click.argument("numbers", metavar="X...", nargs=-1, required=True)
def truth(function: str, numbers: tuple[str, ...], **options: Any) -> None:
    """Print correctly rounded values. The type defaults to float32; 0x3f800000 is a bit pattern."""
    from sigref.cli import info_commands

    click.echo("\n".join(info_commands.list_rounded_values(function, numbers, options)))


@add_shared_options
@cli.command()
@click.argument("results", metavar="RESULT.json...", nargs=-1, required=True, shell_complete=completion.complete_path)
def report(results: tuple[str, ...], **options: Any) -> int:
    """Merge shards, compare targets, write HTML."""
    from sigref.cli import verdict_commands

    return verdict_commands.merge_result_files(results, options)


@add_shared_options
@cli.command()
@click.argument("old", shell_complete=completion.complete_target)
@click.argument("new", shell_complete=completion.complete_target)
def compare(old: str, new: str, **options: Any) -> int:
    """Find where NEW is worse than OLD: two targets, or two results of sweeps."""
    from sigref.cli.verdict_commands import show_progress_bar
    from sigref.commands.compare import entry_point, text_report

    with show_progress_bar("compare") as progress:
        comparison = entry_point.run_comparison(old, new, options, progress)
    click.echo(text_report.render_comparison(comparison))
    return comparison.exit_status


@add_shared_options
@cli.command()
@click.option(
    "--format",
    "formats",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    multiple=True,
    default=["json"],
    help="Repeatable. Default: json.",
)
@click.option(
    "--out", required=True, metavar="DIR", shell_complete=completion.complete_path, help="The output directory."
)
@click.option("--count", metavar="N", help="Vectors for each function and type. Default: a few thousand.")
@click.option("--all", "every_code", is_flag=True, help="Every bit pattern of a type up to 16 bits.")
def export(formats: tuple[str, ...], out: str, count: str | None, every_code: bool, **options: Any) -> None:
    """Write test vectors, as data or as a ready-to-run test. The type defaults to float32."""
    from sigref.commands.export.exporter import export_vectors
    from sigref.config.settings import Settings

    for line in export_vectors(Settings("export", options), formats, out, count, every_code):
        click.echo(line)


@add_shared_options
@cli.command()
@click.argument("vectors", shell_complete=completion.complete_path)
@click.argument("results", shell_complete=completion.complete_path)
@click.option(
    "--results-format",
    type=click.Choice(["hex", "decimal", "binary"]),
    help="The format of RESULTS, if it is ambiguous.",
)
@click.option(
    "--match", metavar="REGEX", help=r"Finds the results in a log, such as 'x=(?P<input>\w+) y=(?P<got>\w+)'."
)
def verify(vectors: str, results: str, results_format: str | None, match: str | None, **options: Any) -> int:
    """Check RESULTS, recorded elsewhere for the inputs in the JSON file VECTORS."""
    from sigref.cli import verdict_commands
    from sigref.commands.verify.verifier import verify_outputs

    return verdict_commands.run_on_files(
        "verify",
        options,
        [vectors, results],
        lambda settings: [verify_outputs(settings, Path(vectors), Path(results), results_format, match)],
    )


@add_shared_options
@cli.command("list")
@click.argument("topics", type=click.Choice(LIST_TOPICS), nargs=-1)
def print_topics(topics: tuple[str, ...], **options: Any) -> None:
    """Show the functions, types, profiles, scenarios and presets."""
    from sigref.cli import info_commands

    click.echo("\n".join(info_commands.list_topics(topics or LIST_TOPICS, options)))


@cli.command()
@click.argument("kind", type=click.Choice(SCHEMA_KINDS))
def schema(kind: str) -> None:
    """Print the JSON Schema of a kind of file, for editors."""
    from sigref.cli import info_commands

    click.echo(info_commands.render_schema(kind), nl=False)

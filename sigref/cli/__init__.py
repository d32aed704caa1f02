"""The command line's entry point. It imports the rest inside its handlers, so that an early Ctrl-C is handled too."""

import os
import sys

NO_VERDICT = 2  # `ExitStatus.NO_VERDICT`, without the import
COMPLETION_VARIABLE = "_SIGREF_COMPLETE"


def main(arguments: list[str] | None = None) -> None:
    """Run the command `arguments` (by default, this process's), and exit with its status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        import gc

        from sigref.cli import interrupts, streams

        interrupts.install_handlers()
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads takes longer than any use of them
        gc.set_threshold(100_000)  # imports make many objects and no garbage
        stdout = streams.install_non_raising_stream("stdout")
        streams.install_non_raising_stream("stderr")
        status = run_cli(arguments, is_new_process=True)
        if stdout and stdout.write_error:
            status = status or _abort_run(arguments)
            _print_error(f"cannot write to standard output: {stdout.write_error.strerror}.")
        interrupts.remove_handlers()
        gc.freeze()  # skips a collection of every imported object at exit
    except KeyboardInterrupt:
        _print_error("interrupted, with no verdict.")
        status = _abort_run(arguments)
    sys.exit(int(status))


def run_cli(arguments: list[str], *, is_new_process: bool = False) -> int:
    """Run the command `arguments` and return its exit status. An exception gives 2, since 1 is a verdict.

    With `is_new_process`, worker processes are started before the command's imports.
    """
    from sigref.cli import interrupts

    try:
        return _invoke_command(arguments, is_new_process=is_new_process)
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        # An import that is interrupted may raise another exception in place of KeyboardInterrupt.
        if isinstance(error, KeyboardInterrupt) or interrupts.received_signals:
            _print_error("interrupted, with no verdict.")
        else:
            import traceback

            _print_error(f"internal error. Please report it.\n{traceback.format_exc()}")
    return _abort_run(arguments)


def _invoke_command(arguments: list[str], *, is_new_process: bool) -> int:
    import click

    from sigref.cli.group import cli
    from sigref.config.options import TARGET_COMMANDS
    from sigref.errors import UsageError

    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from click.shell_completion import shell_complete

        if shell_complete(cli, {}, "sigref", COMPLETION_VARIABLE, instruction) == 0:
            return 0
        _print_error(f"{COMPLETION_VARIABLE}={instruction} is not valid. Use bash_source, zsh_source or fish_source.")
        return _abort_run(arguments)
    try:
        if (
            is_new_process
            and arguments[1:]
            and arguments[0] in TARGET_COMMANDS
            and not {"-h", "--help"} & set(arguments)
        ):
            _prespawn_workers(arguments)
        return int(cli.main(arguments, "sigref", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except UsageError as error:
        from sigref.report.text_layout import escape_control_characters

        _print_error(escape_control_characters(str(error)))
    except click.Abort:
        raise KeyboardInterrupt from None
    return _abort_run(arguments)


def _prespawn_workers(arguments: list[str]) -> None:
    from sigref.isolation import spawn

    if arguments[0] == "check" or any(argument.startswith(("--jobs", "--scheduler")) for argument in arguments):
        spawn.prespawn_workers(1)  # its imports overlap with those of this process
    else:
        spawn.prespawn_workers(2, sharing=("sigref.discovery.capabilities", "sigref.commands.sweep.work_units"))


def _print_error(text: str) -> None:
    if sys.stderr:
        print(f"sigref: {text}", file=sys.stderr)


def _abort_run(arguments: list[str]) -> int:
    """Invalidate the result files that `arguments` name, even if click rejects those, and return exit status 2."""
    from itertools import pairwise
    from typing import cast

    from sigref.config.options import Command
    from sigref.report import invalidation

    tokens = []
    for argument in arguments:
        tokens += argument.split("=", 1) if argument.startswith("--") else [argument]
    option_by_flag = {f"--{name}": name for name in invalidation.OUTPUT_OPTIONS}
    outputs = {option_by_flag[flag]: value for flag, value in pairwise(tokens) if flag in option_by_flag}
    if outputs:
        other_tokens = [token for previous, token in pairwise(tokens) if previous not in option_by_flag]
        command = cast(Command, arguments[0])  # a name that click rejects is treated like `check`
        invalidation.invalidate_results(outputs, other_tokens, command)
    return NO_VERDICT

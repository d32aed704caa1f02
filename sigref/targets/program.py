"""`exec:` targets: a program in any language, called through its standard input and output."""

import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from io import FileIO
from pathlib import Path
from typing import Any, cast

import numpy as np

from sigref import system
from sigref.errors import FailureKind, TargetCallError, UnsupportedError, UsageError, describe_exit_status
from sigref.formats.quantities import format_count
from sigref.formats.registry import Codes
from sigref.formats.storage_words import from_storage_words, to_storage_words
from sigref.functions.operation import Inputs, Operation
from sigref.results.layout_names import Layout
from sigref.targets.base import Kernel, Target, TargetCallContext, TargetSpec
from sigref.targets.names import DEFAULT_FUNCTION

UNSUPPORTED_EXIT_STATUS = 64  # the program does not support this function or type
HEADER_DTYPE = np.dtype("<u4")  # the element count that starts each request and each reply
EXIT_TIMEOUT_SECONDS = 2  # from closing its output to exiting


class ProgramConnection:
    """One process of the program, and the pipes to it."""

    def __init__(self, command: list[str], directory: Path, environment: dict[str, str]) -> None:
        self._process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, cwd=directory
        )
        self._stdin = cast(FileIO, self._process.stdin)
        self._stdout = cast(FileIO, self._process.stdout)
        self._pipe_capacity = system.enlarge_pipe(self._stdin)
        system.enlarge_pipe(self._stdout)
        self._writer = ThreadPoolExecutor(1)
        self._has_replied = False

    def request_outputs(self, columns: Sequence[Codes], output_dtype: np.dtype[Any]) -> Codes:
        """Send one request with an array for each argument, and return the reply as an array of `output_dtype`."""
        size = len(columns[0])
        request = [np.array([size], HEADER_DTYPE), *columns]
        if sum(array.nbytes for array in request) <= self._pipe_capacity:
            self._send_request(request)
            outputs = self._receive_reply(size, output_dtype)
        else:  # the program may reply while it reads, so a blocking write could deadlock
            pending_write = self._writer.submit(self._send_request, request)
            outputs = self._receive_reply(size, output_dtype)
            pending_write.result()
        self._has_replied = True
        return outputs

    def close(self) -> None:
        """Kill the process and close its pipes."""
        with self._process:
            self._process.kill()
        self._writer.shutdown(wait=False)

    def _send_request(self, request: list[Codes]) -> None:
        with suppress(OSError):  # if the program has exited, `_receive_reply` reports it
            for array in request:
                unsent = array.view(np.uint8).data
                while unsent:
                    unsent = unsent[self._stdin.write(unsent) :]

    def _receive_reply(self, size: int, output_dtype: np.dtype[Any]) -> Codes:
        header_bytes = HEADER_DTYPE.itemsize
        expected_bytes = header_bytes + size * output_dtype.itemsize
        # The offset aligns the values. The extra byte detects a reply that is too long.
        reply = np.empty(header_bytes + expected_bytes + 1, np.uint8)[header_bytes:]
        header = reply[:header_bytes].view(HEADER_DTYPE)
        received_bytes = 0
        while received_bytes < expected_bytes:
            chunk_bytes = self._stdout.readinto(reply[received_bytes:].data)
            if not chunk_bytes:
                raise self._make_eof_error(received_bytes)
            received_bytes += chunk_bytes
            if received_bytes >= header_bytes and header[0] != size:
                raise TargetCallError(
                    FailureKind.REPLY,
                    f"its reply to {format_count(size, 'value')} began with the count {header[0]} "
                    f"({header.tobytes()!r})",
                )
        if received_bytes > expected_bytes:
            raise TargetCallError(
                FailureKind.REPLY, f"its reply to {format_count(size, 'value')} had extra bytes at its end"
            )
        return reply[header_bytes:expected_bytes].view(output_dtype)

    def _make_eof_error(self, received_bytes: int) -> Exception:
        """Return the error for a program whose output ended after `received_bytes` of a reply."""
        try:
            exit_status = self._process.wait(EXIT_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            return TargetCallError(FailureKind.REPLY, "it closed its output")
        if exit_status == UNSUPPORTED_EXIT_STATUS and not (received_bytes or self._has_replied):
            return UnsupportedError(f"the program exited with status {UNSUPPORTED_EXIT_STATUS}")
        position = f", {received_bytes} bytes into its reply" if received_bytes else ""
        return TargetCallError(FailureKind.CRASH, f"it {describe_exit_status(exit_status)}{position}", exit_status)


class ProgramKernel(Kernel):
    """One operation of a program. The process starts at the first call, and restarts after a failed one."""

    first_call_hint = (
        "It must read a uint32 count and that many values, then write the same and flush, until its input closes."
    )

    def __init__(
        self, operation: Operation, call_context: TargetCallContext, directory: Path, command: list[str]
    ) -> None:
        super().__init__(operation, call_context)
        self._directory = directory
        self._command = command
        self._connection: ProgramConnection | None = None

    def call_batch(self, inputs: Inputs, layout: Layout) -> Codes:
        """Send `inputs` to the program, and return the codes of its reply."""
        columns = [np.ascontiguousarray(to_storage_words(self.operation.input_format, column)) for column in inputs]
        connection = self._connection or self._start_program()
        self._connection = connection
        try:
            with self.call_context:
                y = connection.request_outputs(columns, self.operation.output_format.storage_dtype)
        except BaseException:
            self._connection = None
            connection.close()  # data left in the pipes would corrupt the next call
            raise
        return from_storage_words(self.operation.output_format, y)

    def _start_program(self) -> ProgramConnection:
        try:
            return ProgramConnection(self._command, self._directory, os.environ | _make_environment(self.operation))
        except OSError as error:
            raise UsageError(f"cannot run {self._command[0]!r}: {error.strerror}.") from None


def _make_environment(operation: Operation) -> dict[str, str]:
    """Return the `SIGREF_*` variables that tell the program to compute `operation`."""
    function = operation.function
    # Parameters are passed separately from the name, so that a program need not parse them.
    function_name = function.name.partition("(")[0] if function.explicit_parameters else function.name
    variables: dict[str, object] = {"function": function_name}
    variables |= {f"parameter_{name}": value for name, value in function.parameters.items()}
    variables |= {"dtype": operation.input_format.name, "output_dtype": operation.output_format.name}
    if operation.quantization:
        variables |= asdict(operation.quantization)
    return {f"SIGREF_{name.upper()}": str(value) for name, value in variables.items() if value is not None}


class ProgramTarget(Target):
    """An `exec:COMMAND` target."""

    def __init__(self, spec: TargetSpec, call_context: TargetCallContext, requested_functions: Sequence[str]) -> None:
        spec.reject_other_options("a program")
        self._directory = spec.directory
        self._call_context = call_context
        self.guessed_function = None if requested_functions else DEFAULT_FUNCTION
        try:
            argv = system.split_command(str(spec).removeprefix("exec:"))
        except ValueError as error:
            raise UsageError(f"cannot split {spec} into words: {error}.") from None
        if not argv:
            raise UsageError("exec: needs a command, as in exec:./adapter")
        program = system.find_program(argv[0], spec.directory)
        if not program:
            raise UsageError(
                f"cannot run {argv[0]!r}: there is no such program. Write a program in this directory as ./NAME, "
                "and quote a path that has spaces: \"exec:'./my dir/adapter'\"."
            )
        self._command = [str(program), *argv[1:]]
        paths = (spec.directory / text for argument in argv[1:] for text in (argument, argument.partition("=")[2]))
        self.files = [program, *filter(os.path.isfile, paths)]  # `Path.is_file` raises if a name is too long

    def list_functions(self, requested_functions: Sequence[str]) -> Sequence[str]:
        """Return `requested_functions`, or the default function if there is none."""
        return requested_functions or [DEFAULT_FUNCTION]

    def get_kernel(self, operation: Operation, entry: str) -> Kernel:
        """Return a kernel that runs its own process of the program for `operation`."""
        return ProgramKernel(operation, self._call_context, self._directory, self._command)

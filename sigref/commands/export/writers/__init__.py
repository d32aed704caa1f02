"""Writes vectors as data, or as a test with the files that its language's test runner needs."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sigref.commands.export.output_formats import OutputFile
from sigref.commands.export.writers import data_files, source_files, user_code
from sigref.functions.operation import Operation
from sigref.storage.files import open_output, require_writable
from sigref.vectors.vector_set import Vectors, format_source_name, format_stem

DATA_FORMATS: dict[str, Callable[[Vectors], Iterator[str]]] = {
    "json": data_files.generate_json,
    "csv": data_files.generate_csv,
}


def get_output_path(output_file: OutputFile, operation: Operation, directory: Path) -> Path:
    """Return the path of `output_file` for `operation` in `directory`."""
    name = format_source_name(operation)
    return directory / output_file.pattern.format(
        stem=format_stem(operation), name=name, Name=source_files.to_camel_case(name)
    )


def require_replaceable(output_file: OutputFile, path: Path, input_paths: Sequence[Path]) -> None:
    """Raise UsageError if writing `path` would overwrite one of `input_paths`, or lose a user's file or code."""
    require_writable(path, input_paths, output_file.is_replaceable)
    if output_file.has_user_code:
        user_code.read_user_code(path)


def write_vectors(vectors: Vectors, output_file: OutputFile, path: Path, input_paths: Sequence[Path] = ()) -> None:
    """Write `vectors` to `path` atomically as `output_file`, and preserve the user code block of an earlier export."""
    if output_file.writer in DATA_FORMATS:
        chunks = DATA_FORMATS[output_file.writer](vectors)
    else:
        preserved_code = user_code.read_user_code(path) if output_file.has_user_code else None
        chunks = source_files.render_template(output_file.writer, vectors, path, preserved_code)
    with (
        open_output(path, input_paths, output_file.is_replaceable) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        file.writelines(chunks)

"""The export formats and their files. The command line imports this at startup, so it imports no heavy module."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class OutputFile:
    """One file of a format."""

    writer: str  # a data format, or a template
    pattern: str  # of the file's name
    has_user_code: bool = False  # between BEGIN YOUR CODE and END YOUR CODE
    signature: bytes = rb"(?://|#) sigref test vectors"  # a pattern that matches the start of an earlier export

    def is_replaceable(self, head: bytes) -> bool:
        """Return True if a file that starts with `head` is an earlier export, or is checked by its markers instead."""
        return self.has_user_code or bool(re.match(self.signature, head.removeprefix(codecs.BOM_UTF8).lstrip()))


_HEX = OutputFile("hex", "{stem}.hex")
FORMATS = {
    "json": [OutputFile("json", "{stem}.json", signature=rb'\{[^[]*"format":\s*"sigref-vectors/')],
    "csv": [
        OutputFile(
            "csv", "{stem}.csv", signature=rb"id,input(?:,input2)?,expected,low,high,also,signed_zero,flags\r?\n"
        )
    ],
    "hex": [_HEX],
    "c": [OutputFile("c", "{name}.c", has_user_code=True), OutputFile("cmake", "{name}.cmake")],
    "rust": [OutputFile("rust", "{name}.rs", has_user_code=True)],
    "go": [OutputFile("go", "{name}.go", has_user_code=True), OutputFile("go_runner", "{name}_run_test.go")],
    "gotest": [OutputFile("gotest", "{name}_test.go", has_user_code=True)],
    "js": [OutputFile("js", "{name}.js", has_user_code=True), OutputFile("js_runner", "{name}.test.mjs")],
    "java": [
        OutputFile("java", "{name}.java", has_user_code=True),
        OutputFile("junit", "{Name}Test.java", has_user_code=True),
    ],
    "zig": [OutputFile("zig", "{name}.zig", has_user_code=True)],
    "verilog": [OutputFile("verilog", "{name}_tb.v", has_user_code=True), _HEX],
    "cocotb": [OutputFile("cocotb", "{name}_cocotb.py", has_user_code=True)],
}


def list_output_files(formats: Sequence[str]) -> list[OutputFile]:
    """Return the distinct files of the export formats named in `formats`."""
    return list(dict.fromkeys(output_file for name in formats for output_file in FORMATS[name]))

"""Reads the user code block of an exported test, which a new export preserves."""

import re
from pathlib import Path

from sigref.errors import UsageError
from sigref.storage.files import read_bytes

_MARKER = re.compile(r"(?://|/\*|#)[ \t]*(BEGIN|END) YOUR CODE")


def read_user_code(path: Path) -> str | None:
    """Return the lines of `path` from the BEGIN marker to the END marker, or None if the file is absent or blank.

    Raise UsageError unless the file has exactly one pair of markers.
    """
    text = read_bytes(path).decode("utf-8-sig", "surrogateescape") if path.is_file() else ""
    if not text.strip():
        return None
    text = re.sub(r"\r\n?", "\n", text)
    markers = list(_MARKER.finditer(text))
    keywords = [marker[1] for marker in markers]
    if "\0" in text:
        cause = "it is not UTF-8 text. Save it as UTF-8"
    elif not keywords:
        cause = "it has no lines `BEGIN YOUR CODE` and `END YOUR CODE` around the code to keep. Add them"
    elif keywords != ["BEGIN", "END"]:
        lines = [text.count("\n", 0, marker.start()) + 1 for marker in markers[:6]]
        locations = ", ".join(f"{keyword} on line {line}" for keyword, line in zip(keywords, lines, strict=False))
        cause = f"it needs one `BEGIN YOUR CODE` and then one `END YOUR CODE`, but has {locations}. Fix that"
    else:
        start = text.rfind("\n", 0, markers[0].start()) + 1
        end = f"{text}\n".find("\n", markers[1].end())
        return text[start:end]
    raise UsageError(f"cannot write {path} without losing its contents: {cause}, or export to another directory.")

"""Standard output and error that never raise, so that a closed pipe or a full disk is not mistaken for a verdict."""

import errno
import io
import sys
from typing import Any, cast

BROKEN_PIPE_ERRNOS = (errno.EPIPE, errno.EINVAL)  # Windows reports EINVAL


class NonRaisingStream(io.RawIOBase):
    """Wraps the raw stream `raw`, and records a write error instead of raising it."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw
        self.write_error: OSError | None = None  # never a broken pipe: its reader needs no more output

    def write(self, data: Any) -> int:
        """Write all of `data`, and return its length even if the write fails."""
        unsent = memoryview(data)
        try:
            while unsent:
                unsent = unsent[self._raw.write(unsent) :]
        except OSError as error:
            if error.errno not in BROKEN_PIPE_ERRNOS:
                self.write_error = error
        return len(data)

    def writable(self) -> bool:
        """Return True."""
        return True

    def isatty(self) -> bool:
        """Return True if the wrapped stream is a terminal."""
        return bool(self._raw.isatty())

    def fileno(self) -> int:
        """Return the file descriptor of the wrapped stream."""
        return int(self._raw.fileno())


def install_non_raising_stream(name: str) -> NonRaisingStream | None:
    """Replace the stream `name` of `sys`, and return the new raw stream, or None if there is no file to wrap.

    A character that the stream's encoding lacks is written as an escape sequence.
    """
    stream = getattr(sys, name)
    if not hasattr(stream, "buffer"):  # it is closed, or is not a file
        return None
    raw = NonRaisingStream(getattr(stream.buffer, "raw", stream.buffer))
    # An unbuffered stream has no lock that another thread could hold when Python exits.
    setattr(sys, name, io.TextIOWrapper(cast(Any, raw), stream.encoding, "backslashreplace", write_through=True))
    return raw

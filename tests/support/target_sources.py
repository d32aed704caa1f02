"""Source text of targets that several test modules use."""

# A correct module. Format it with a statement to run at the start of each call.
SIGMOID_MODULE = (
    "import numpy as np\ndef sigmoid(x):\n    {}\n    return (1 / (1 + np.exp(-x.astype('f8')))).astype(x.dtype)\n"
)

# An expression for the `module` fixture. Format it with `size`, the amplitude of its relative error for x < -16.
NOISY_SIGMOID = "(right(x) * (1 + np.sin(x * 1e4) * {size} * (x < -16))).astype(x.dtype)"

# An `exec:` program that exits with status 64, for an unsupported function, when it receives x = 1 + 2**-10.
EXITING_PROGRAM = """
import os, struct, sys
from array import array
from math import exp
while header := sys.stdin.buffer.read(4):
    x = array("f", sys.stdin.buffer.read(4 * struct.unpack("<I", header)[0]))
    if 1.0009765625 in x:
        sys.exit(64)
    sys.stdout.buffer.write(header + array("f", [1 / (1 + exp(-value)) for value in x]).tobytes())
    sys.stdout.flush()
"""

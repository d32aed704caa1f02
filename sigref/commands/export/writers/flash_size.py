"""Estimates the flash memory that the tables of an exported C test occupy."""

import numpy as np

from sigref.vectors.vector_set import Vectors

FLASH_BYTES = 64 << 10
MAX_TABLE_BYTES = FLASH_BYTES - (16 << 10)  # the rest is for the test's own code, the C library and the kernel
MAX_FLAG_LENGTH = 72  # characters that are kept of a vector's flags


def suggest_smaller_count(vectors: Vectors) -> str | None:
    """Return a message with the --count that fits in FLASH_BYTES of flash, or None if `vectors` already fit."""
    operation = vectors.operation
    word_size = max(operation.input_format.storage_dtype.itemsize, operation.output_format.storage_dtype.itemsize)
    sizes = np.full(len(vectors), word_size * (operation.function.arity + 3) + 2)
    for index, codes in vectors.also.items():
        sizes[index] += len(codes) * 2 * max(word_size, 4)
    order = np.argsort(vectors.priority)
    flag_indices, first_uses = np.unique(vectors.flags[order], return_index=True)
    sizes[order[first_uses]] += [
        min(len(" ".join(vectors.flag_sets[flag_index])), MAX_FLAG_LENGTH) + 8 for flag_index in flag_indices
    ]
    cumulative_sizes = np.cumsum(sizes[order])
    if cumulative_sizes[-1] <= MAX_TABLE_BYTES:
        return None
    max_count = int(cumulative_sizes.searchsorted(MAX_TABLE_BYTES)) // 100 * 100
    table_kb = cumulative_sizes[-1] >> 10
    return f"Its tables take {table_kb:,} KB. For {FLASH_BYTES >> 10} KB of flash, use --count {max_count}."

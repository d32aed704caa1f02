"""The keys of JSON vector files. A key is never renamed or removed."""

import sigref.results.schema  # noqa: F401  (declares Quantization)
from sigref.formats.bounds import Bounds
from sigref.storage.schema import declare_record, dump_json
from sigref.vectors.vector_set import Header, Vector, VectorFile

__all__ = ["Header", "VectorFile", "dump_header"]  # import them from here, so that their keys are declared

HEADER_KEYS = """format function dtype profile count signed_zero quantization max_ulp terms gate_terms call_terms
    definitions bounds"""

declare_record(Header, HEADER_KEYS)
declare_record(VectorFile, f"{HEADER_KEYS} vectors")
declare_record(Bounds, "low high")
# For speed, the writer and the reader hard-code these keys. The tests validate written files against the schema.
declare_record(Vector, "id input expected low high also flags")


def dump_header(header: Header) -> str:
    """Return the start of a vector file for `header`, up to the opening bracket of its vectors."""
    return dump_json(header).removesuffix("}") + ', "vectors": ['

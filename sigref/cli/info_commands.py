"""The commands that only print: truth, list and schema."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from sigref import oracle
from sigref.config.settings import Settings
from sigref.errors import UsageError
from sigref.formats.registry import ALL_FLOATS
from sigref.functions.catalog import Catalog, Function
from sigref.functions.operation import Operation
from sigref.report.text_layout import escape_control_characters, format_table
from sigref.storage.schema import dump_json
from sigref.targets import PRESETS

# As strings, so that only the requested model is imported.
MODEL_BY_SCHEMA_KIND = {
    "spec": "spec.schema:SpecFile",
    "functions": "functions.definition_files:DefinitionFile",
    "profile": "profiles.schema:ProfileFile",
    "target": "targets.manifest:TargetFile",
    "known-failures": "known_failures.schema:KnownFailuresFile",
    "vectors": "vectors.schema:VectorFile",
    "result": "results.schema:ResultFile",
    "comparison": "commands.compare.schema:Comparison",
}


def list_rounded_values(function_name: str, numbers: Sequence[str], options: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of `sigref truth`: the correctly rounded value at each of `numbers`, in each requested type."""
    settings = Settings("truth", options)
    for number in numbers:
        if number.startswith("--"):
            raise UsageError(f"truth has no option {number}. See `sigref truth --help`.")
    files, formulas = settings.definitions
    function = Catalog.from_sources(files, [*formulas, function_name]).get_function(function_name)
    for dtype in settings.dtypes or ["float32"]:
        operation = Operation.from_names(function, dtype, settings.quantization)
        input_format = operation.input_format
        output_format = operation.output_format
        codes = input_format.make_codes([input_format.parse_code(number) for number in numbers])
        if len(codes) % function.arity:
            raise UsageError(f"{function.name} takes ({', '.join(function.arguments)}). Give the numbers in pairs.")
        inputs = tuple(codes[index :: function.arity].copy() for index in range(function.arity))
        for *row, output in zip(*inputs, oracle.round_correctly(operation, inputs), strict=True):
            values = ", ".join(map(input_format.format_value, row))
            call = f"{function.name}({values})" if function.name.isidentifier() else f"{function.name} at {values}"
            bits = f"{' '.join(map(input_format.format_hex, row))} -> {output_format.format_hex(output)}"
            yield escape_control_characters(f"{call} = {output_format.format_value(output)}   {dtype}   {bits}")


def list_topics(topics: Sequence[str], options: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of `sigref list`: a table for each of `topics`, under a heading if there are several."""
    settings = Settings("list", options)
    for topic in topics:
        lines = map(escape_control_characters, format_table(list(_list_topic_rows(topic, settings))))
        if len(topics) > 1:
            yield f"{topic}:"
            yield from (f"  {line}" for line in lines)
        else:
            yield from lines


def _list_topic_rows(topic: str, settings: Settings) -> Iterator[list[str]]:
    from sigref.profiles.loader import list_builtin_profiles, load_builtin_profile
    from sigref.spec import loader
    from sigref.storage.files import shorten_path

    match topic:
        case "functions":
            for function in settings.catalog.listed_functions:
                yield [function.name, _format_signature(function), function.description]
            yield ["F_grad, F_grad2", "(x)", "the first and second derivatives of any function F above"]
            yield ["F_gated", "(x, u)", "F(x) * u. Also glu, swiglu and geglu"]
            yield ["F_backward", "(x, dy)", "F_grad(x) * dy"]
        case "types":
            for name, float_format in ALL_FLOATS.items():
                yield [name, f"{float_format.precision} bits of precision, up to {float_format.max_finite:.7g}"]
            yield ["intN, uintN", "N from 2 to 32, such as int8, with --input-scale"]
            yield ["qM.N, uqM.N", "fixed point with M integer and N fraction bits, such as q3.12; uq has no sign"]
        case "profiles":
            yield from ([name, load_builtin_profile(name).about] for name in list_builtin_profiles())
        case "scenarios":
            listed_names = {function.name for function in settings.catalog.listed_functions}
            for scenario in loader.load_scenarios(settings.specs, settings.catalog):
                if not scenario.is_generic or scenario.template in listed_names:
                    yield [scenario.name, f"{shorten_path(scenario.path)}:{scenario.line}", " ".join(scenario.tags)]
        case "presets":
            yield from ([name] for name in PRESETS)


def _format_signature(function: Function) -> str:
    parameters = (f"{name}={default}" for name, default in function.base.definition.parameters.items())
    return f"({', '.join([*function.arguments, *parameters])})"


def render_schema(kind: str) -> str:
    """Return the JSON Schema of the file format `kind`, a key of MODEL_BY_SCHEMA_KIND."""
    from pydantic import TypeAdapter

    module_name, class_name = MODEL_BY_SCHEMA_KIND[kind].split(":")
    model = getattr(import_module(f"sigref.{module_name}"), class_name)
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | TypeAdapter(model).json_schema()
    return dump_json(document, indent=1) + "\n"

"""Vector files accept exactly what the checker does. VECTOR_ROUNDS=500 tries more random profiles."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from sigref import oracle
from sigref.accuracy.checker import AccuracyChecker
from sigref.commands.export import exporter, writers
from sigref.commands.export.output_formats import FORMATS
from sigref.formats.registry import ALL_FLOATS
from sigref.functions.catalog import BUILT_IN
from sigref.functions.operation import Operation, Quantization
from sigref.inputs import edge_cases
from sigref.profiles.loader import list_builtin_profiles, load_builtin_profile
from sigref.profiles.model import Profile, ProfileRule
from sigref.profiles.schema import RuleText
from sigref.vectors.reader import read_vectors
from tests.support import random_profiles
from tests.support.plain_rule import GATES
from tests.support.vector_helpers import VERSION_1_DIRECTORY, apply_consumer_rule, load_json

ROUNDS = int(os.environ.get("VECTOR_ROUNDS", "24"))
DERIVED = ["swiglu", "gelu_backward", "hard_swish_grad", "elu_grad2", "softplus(beta=2, threshold=3)"]
FUNCTIONS = [*(function.name for function in BUILT_IN.listed_functions), *DERIVED, "x - 1 if x > 1 else x * x"]
FLAGS = [name for name, field in RuleText.model_fields.items() if field.annotation is bool]


def make_candidate_outputs(vector_file, output_format, random):
    """Return rows of outputs: every code of a narrow type, or else codes around the endpoints and special values."""
    vector_count = vector_file["count"]
    if output_format.bits <= 8:
        return np.repeat(output_format.enumerate_codes()[:, None], vector_count, axis=1)
    endpoints = [
        output_format.to_ordinals(output_format.make_codes([int(vector[key], 16) for vector in vector_file["vectors"]]))
        for key in ("low", "high")
    ]
    centres = [
        *endpoints,
        *(
            np.full(vector_count, ordinal)
            for ordinal in output_format.to_ordinals(edge_cases.get_special_values(output_format))
            if abs(ordinal) < 2**62
        ),
    ]
    offsets = [
        0,
        1,
        -1,
        *(
            random.choice([-1, 1], vector_count) * 2 ** random.uniform(1, output_format.bits * 0.8, vector_count)
            for _ in range(3)
        ),
    ]
    ordinals = [centre + np.int64(offset) for centre in centres for offset in offsets]
    ordinals += [
        (endpoints[0] >> 8) * weight + (endpoints[1] >> 8) * (256 - weight) for weight in (1, 32, 128, 224, 255)
    ]
    specials = np.repeat(edge_cases.get_special_values(output_format)[:, None], vector_count, axis=1)
    return np.concatenate([output_format.from_ordinals(np.clip(ordinals, *output_format.ordinal_limits)), specials])


def assert_agreement(path, operation, profile, inputs):
    """Assert that the vector file at `path` and the checker for `profile` accept the same outputs for `inputs`."""
    vector_file = load_json(path)
    output_format = operation.output_format
    checker = AccuracyChecker(operation, profile)
    outputs = make_candidate_outputs(vector_file, output_format, np.random.default_rng(0))
    oracle_values = oracle.evaluate_values(operation, inputs)
    accepted = []
    chunk_count = min(1 + outputs.size // oracle.CHUNK_SIZE, len(outputs))  # a call costs more than a row
    for rows in np.array_split(outputs, chunk_count):
        indices = np.tile(np.arange(outputs.shape[1]), len(rows))
        accepted.append(
            checker.accepts_outputs(
                tuple(codes[indices] for codes in inputs), rows.ravel(), oracle_values[indices]
            ).reshape(rows.shape)
        )
    mismatches = apply_consumer_rule(vector_file, output_format, outputs) != np.concatenate(accepted)
    for row, index in np.argwhere(mismatches)[:1]:
        code = output_format.format_hex(outputs[row, index])
        pytest.fail(f"{vector_file['vectors'][index]} and the checker differ on {code}: {vector_file['terms']}")


def export_and_compare(operation, profile, count, seed=0):
    """Export vectors, and compare them with the checker for `profile` and for the profile that the file stores."""
    vectors = exporter.build_vectors(operation, profile, [], seed, count)
    writers.write_vectors(vectors, FORMATS["json"][0], path := Path("v.json"))
    assert_agreement(path, operation, profile, vectors.inputs)
    assert_agreement(path, *read_vectors(path))
    return vectors


def make_random_case(seed):
    random = np.random.default_rng(seed)
    function = BUILT_IN.get_function(str(random.choice(FUNCTIONS)))
    dtype, output = map(str, random.choice(list(ALL_FLOATS), 2))
    if function.arity == 1 and random.random() < 0.2:
        dtype, output = (str(random.choice([float_name, "q2.5", "q4.27", "uq1.11"])) for float_name in (dtype, output))
    elif random.random() < 0.7:
        output = dtype
    operation = Operation.from_names(function, dtype, Quantization(output_dtype=output))
    eps = float_format.eps if (float_format := operation.output_format.as_float) else 0.01
    terms = {name: bool(random.random() < 0.5) for name in FLAGS}
    for name in ("ulp", "or_steps"):
        terms[name] = float(random.choice([0, 0, 1, 2.5, 8]))
    tolerance_names = [
        "absolute",
        "relative",
        "normal_relative",
        "input_error",
        "cancellation",
        "slope_error",
        "or_absolute",
    ]
    terms |= {name: eps * 2 ** random.uniform(-3, 3) for name in tolerance_names if random.random() < 0.25}
    terms |= {"input_error_cap": 16 * eps} | ({"inputs_within": 4.0} if random.random() < 0.1 else {})
    return operation, Profile("random", "", (ProfileRule(terms),), "random")


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_intervals_match_checker_under_random_profiles(work_directory, seed):
    export_and_compare(*make_random_case(seed), 1200, seed)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_intervals_match_checker_for_every_function(work_directory, function):
    for dtype in ("float32", "float16"):
        export_and_compare(Operation.from_names(function, dtype), load_builtin_profile("standard"), 700)


@pytest.mark.parametrize("profile", list_builtin_profiles())
def test_intervals_match_checker_under_builtin_profiles(work_directory, profile):
    for function, dtype in (("sigmoid", "float32"), ("tanh", "float16"), ("tanh", "float64")):
        if load_builtin_profile(profile).covers_operation(operation := Operation.from_names(function, dtype)):
            export_and_compare(operation, load_builtin_profile(profile), 700)


@pytest.mark.parametrize("function", [*random_profiles.FUNCTIONS, *random_profiles.PAIRS])
def test_intervals_match_plain_rule_under_random_profiles(work_directory, function):
    random = np.random.default_rng(list(function.encode()))
    for dtype in ["float16", "float32", "float8_e4m3fn", "float64"][: 3 if function in GATES else 4] * (ROUNDS // 24):
        operation = Operation.from_names(function, dtype)
        number_format = operation.output_format
        profile = random_profiles.make_random_profile(random, number_format)
        points = [(("critical",), random_profiles.sample_critical_inputs(operation, random, 6))]
        vectors = exporter.build_vectors(operation, profile, points, 0, count=40)
        vector_file = json.loads("".join(writers.DATA_FORMATS["json"](vectors)))
        indices = np.flatnonzero(["critical" in vector["flags"] for vector in vector_file["vectors"]])
        endpoints = [
            number_format.to_ordinals(codes) + offset for codes in (vectors.low, vectors.high) for offset in (-1, 0, 1)
        ]
        other_outputs = random.permutation(make_candidate_outputs(vector_file, number_format, random))[:6]
        outputs = np.concatenate(
            [
                number_format.from_ordinals(np.clip(endpoints, *number_format.ordinal_limits)),
                other_outputs,
                [np.zeros_like(vectors.low)],
            ]
        )
        inputs = tuple(np.tile(codes[indices], len(outputs)) for codes in vectors.inputs)
        accepted = apply_consumer_rule(vector_file, number_format, outputs)[:, indices].ravel()
        disagreements = random_profiles.find_disagreements(
            profile, operation, inputs, outputs[:, indices].ravel(), accepted
        )
        assert not disagreements, (dtype, disagreements[:3], vector_file["terms"])


def test_intervals_exclude_gaps_in_accepted_outputs(work_directory):
    export_and_compare(
        Operation.from_names("bce_with_logits", "float8_e4m3fn"), load_builtin_profile("standard"), 1 << 16
    )
    gapped = Profile("gapped", "", (ProfileRule({"ulp": 2, "flush_to_subnormal": True}),), "gapped")
    for dtype in ("float16", "float8_e5m2"):
        export_and_compare(Operation.from_names("sigmoid", dtype), gapped, 2000)


@pytest.mark.parametrize("path", sorted(VERSION_1_DIRECTORY.glob("*.json")), ids=lambda path: path.name)
def test_read_vectors_restores_version_1_profile(path):
    assert_agreement(path, *read_vectors(path))

"""The form of a user's function of two arguments: a factor, a label or a difference."""

import pickle
import shutil

import numpy as np
import pytest
from scipy.special import expit

import sigref
from sigref.accuracy.checker import AccuracyChecker
from sigref.formats.registry import FLOAT32
from sigref.functions.catalog import Catalog, Pairing
from sigref.functions.operation import Operation
from sigref.profiles.loader import load_builtin_profile
from sigref.results.operation_result import OperationResult
from sigref.vectors.reader import read_vectors
from tests.support.vector_helpers import DATA_DIRECTORY, load_json

STORED_DIRECTORY = DATA_DIRECTORY / "two-arguments-2"  # written by version 0.2.0
LOSS = "{0} * softplus(-a) + (1 - {0}) * softplus(a)"


def define_function(write, second, formula, extra=""):
    write("f.yaml", f"functions:\n- name: f\n  arguments: [a, {second}]\n  formula: {formula}\n  {extra}\n")
    return Catalog.from_sources(["f.yaml"]).get_function("f")


@pytest.mark.parametrize(
    ("second", "formula", "extra", "expected"),
    [
        ("up", "a * sigmoid(a) * up", "", Pairing.FACTOR),
        ("y", "y * a / (1 + exp(-a))", "", Pairing.FACTOR),
        ("label", "a * label / 2 + a * label * tanh(a) / 2", "", Pairing.FACTOR),
        ("y", "a * y if a > 0 else 0", "", Pairing.FACTOR),
        ("y", "silu(a) * (y + 1) - silu(a)", "", Pairing.FACTOR),
        ("y", "swiglu(a, 2 * y)", "domain: [-5, 5]", Pairing.FACTOR),
        ("y", LOSS.format("y"), "", Pairing.LABEL),
        ("label", LOSS.format("label"), "", Pairing.LABEL),
        ("target", LOSS.format("target"), "domains: {target: [0, 1]}", Pairing.LABEL),
        ("y", "y * softplus(-a)", "domains: {y: [0, 1]}", Pairing.LABEL),
        ("y", "tanh(a - y)", "", Pairing.DIFFERENCE),
    ],
)
def test_pairing_follows_formula_and_survives_storage(write, second, formula, extra, expected):
    function = define_function(write, second, formula, extra)
    assert function.pairing is expected
    assert Catalog.from_stored_definitions(function.definitions).get_function("f").pairing is expected
    assert pickle.loads(pickle.dumps(function)) == function


@pytest.mark.parametrize(
    ("second", "formula", "extra", "message"),
    [
        ("up", "silu(a) * (up + 1)", "", "linear in up but not proportional"),
        ("target", LOSS.format("target"), "", "domains: {target: [0, 1]}"),
        ("y", LOSS.format("y"), "domains: {y: [-inf, inf]}", "linear in y but not proportional"),
        ("up", "silu(a) * min(up, 7)", "", "not linear in the second argument, up"),
        ("up", "silu(a) * up", "domains: {up: [0, 2]}", "must be [0, 1] or [-inf, inf]"),
        ("up", "silu(a) * up", "domains: {a: [0, 1]}", "only for a second argument"),
        ("up", "sigmoid(a) * up", "range: [0, 1]", "`range` does not apply"),
        ("y", "tanh(a - y)", "domains: {y: [0, 1]}", "has no label"),
    ],
)
def test_definition_of_another_form_is_rejected(write, second, formula, extra, message):
    with pytest.raises(sigref.UsageError) as error:
        define_function(write, second, formula, extra)
    assert message in str(error.value)


@pytest.mark.usefixtures("in_process")
def test_check_tries_factor_outside_unit_interval(write):
    define_function(write, "up", "silu(a) * up")

    def compute_glu(gate, up):
        return gate * expit(gate) * up

    def compute_clipped_glu(gate, up):
        return compute_glu(gate, np.clip(up, 0, 1))

    assert sigref.check(compute_glu, "f", define="f.yaml", effort="quick").exit_status == 0
    assert sigref.check(compute_clipped_glu, "f", define="f.yaml", effort="quick").exit_status == 1


def test_gradient_of_gated_definition_passes_parameters_to_its_gate(write):
    function = define_function(write, "up", "k * max(a, 0) * up", "parameters: {k: 1}")
    checker = AccuracyChecker(
        Operation.from_names(function.catalog.get_function("f_grad(k=3)"), "float32"), load_builtin_profile("standard")
    )
    gates = FLOAT32.encode([2, 2, 0, 0])
    outputs = FLOAT32.encode([-15, -5, -7, 1])  # at the kink, any derivative from 0 to 3 passes
    assert checker.accepts_outputs((gates, FLOAT32.encode([-5] * 4)), outputs).tolist() == [True, False, True, False]


def test_stored_factor_of_version_2_remains_a_label(run):
    assert read_vectors(STORED_DIRECTORY / "scaled.float16.json")[0].function.takes_label
    stored = load_json(STORED_DIRECTORY / "scaled-result.json")["results"][0]
    assert OperationResult(
        stored["function"], stored["dtype"], definitions=stored["definitions"]
    ).operation.function.takes_label
    assert run("report", str(STORED_DIRECTORY / "scaled-result.json")).status == 0


def test_stored_baseline_of_version_2_matches_declared_label(run, work_directory):
    shutil.copytree(STORED_DIRECTORY, work_directory, dirs_exist_ok=True)
    with (work_directory / "definitions.yaml").open("a") as file:
        file.write("    domains: {target: [0, 1]}\n")
    options = "--define definitions.yaml --function hinge --dtype float8_e4m3fn --from 1 --to 1.1 --jobs 1"
    assert run("sweep", "kernels.py:hinge", *options.split(), "--baseline", "hinge-baseline.json").status == 0

"""Tests of the number formats against two independent libraries, ml_dtypes and gfloat."""

import math
from fractions import Fraction

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest

from sigref.errors import UnsupportedError, UsageError
from sigref.formats.bounds import Bounds
from sigref.formats.literals import split_names
from sigref.formats.registry import ALL_FLOATS, QuantizedFormat, expand_dtype_group, normalize_dtype_name
from sigref.functions.operation import Operation, Quantization

NARROW_FORMATS = [number_format for number_format in ALL_FLOATS.values() if number_format.bits <= 16]
for_narrow_formats = pytest.mark.parametrize(
    "number_format", NARROW_FORMATS, ids=lambda number_format: number_format.name
)


def list_values_near_ties(number_format):
    """Return every finite value, every tie, the overflow threshold and their float32 neighbours, in both signs."""
    magnitudes = number_format.decode(np.arange(number_format.max_finite_code + 1, dtype=number_format.storage_dtype))
    ties = (magnitudes + np.append(magnitudes[1:], 2 * magnitudes[-1] - magnitudes[-2])) / 2
    values = np.concatenate([magnitudes, ties, [1e30, np.inf]]).astype(np.float32)
    values = np.concatenate([values, np.nextafter(values, 0), np.nextafter(values, np.inf)])
    return np.concatenate([values, -values])


@for_narrow_formats
def test_decode_matches_ml_dtypes_on_every_code(number_format):
    codes = number_format.enumerate_codes()
    finfo = ml_dtypes.finfo(number_format.native_dtype)
    with np.errstate(invalid="ignore"):
        expected = codes.view(number_format.native_dtype).astype(np.float64)
    assert list(map(repr, number_format.decode(codes).tolist())) == list(map(repr, expected.tolist()))
    assert np.array_equal(number_format.is_nan(codes), np.isnan(expected))
    assert np.array_equal(
        number_format.is_subnormal(codes), (abs(expected) < float(finfo.smallest_normal)) & (expected != 0)
    )
    assert number_format.eps == float(finfo.eps)
    assert number_format.smallest_normal == float(finfo.smallest_normal)
    assert number_format.max_finite == float(finfo.max)
    assert number_format.has_infinity == np.isinf(expected).any()
    assert number_format.has_nan == np.isnan(expected).any()
    assert number_format.has_negative_zero == (np.count_nonzero(expected == 0) == 2)


@for_narrow_formats
def test_encode_matches_ml_dtypes_on_every_tie(number_format):
    values = list_values_near_ties(number_format)
    with np.errstate(over="ignore"):
        expected = values.astype(number_format.native_dtype).view(number_format.storage_dtype)
    assert np.array_equal(number_format.encode(values), expected)
    subset = np.flatnonzero(np.isfinite(values) & (values != 0))[:: 1 if number_format.bits <= 8 else 97]
    assert [number_format.round_to_code(Fraction(value)) for value in values[subset].tolist()] == expected[
        subset
    ].tolist()
    assert repr(number_format.decode_scalar(number_format.round_to_code(math.nan))) == (
        "nan" if number_format.has_nan else "0.0"
    )


@pytest.mark.parametrize(
    ("name", "gfloat_name"),
    {
        "float16": "binary16",
        "bfloat16": "bfloat16",
        "float8_e5m2": "ocp_e5m2",
        "float8_e4m3fn": "ocp_e4m3",
        "float6_e2m3fn": "ocp_e2m3",
        "float6_e3m2fn": "ocp_e3m2",
        "float4_e2m1fn": "ocp_e2m1",
    }.items(),
)
def test_encode_matches_gfloat_on_float64_near_ties(name, gfloat_name):
    number_format = ALL_FLOATS[name]
    format_info = getattr(gfloat.formats, f"format_info_{gfloat_name}")
    ties = list_values_near_ties(number_format).astype(np.float64)
    values = np.concatenate([np.nextafter(ties, 0), ties * (1 + 2.0**-52)])
    values = values[abs(values) < 1e300]
    expected = gfloat.round_ndarray(format_info, values, sat=not number_format.has_nan)
    assert np.array_equal(number_format.decode(number_format.encode(values)), expected, equal_nan=True)


@for_narrow_formats
def test_order_indices_and_ordinals_are_sorted_by_value(number_format):
    ordered = number_format.from_order_indices(number_format.enumerate_codes())
    assert np.array_equal(number_format.to_order_indices(ordered), number_format.enumerate_codes())
    non_nan_indices = np.flatnonzero(~number_format.is_nan(ordered))
    assert non_nan_indices[-1] - non_nan_indices[0] + 1 == len(non_nan_indices)
    values = number_format.decode(ordered[non_nan_indices])
    ordinals = number_format.to_ordinals(ordered[non_nan_indices])
    assert np.array_equal(np.diff(ordinals), np.sign(np.diff(values)))
    assert (ordinals[0], ordinals[-1]) == number_format.ordinal_limits
    assert np.array_equal(number_format.decode(number_format.from_ordinals(ordinals)), values)
    assert (
        abs(number_format.to_ordinals(ordered[number_format.is_nan(ordered)])) > number_format.ordinal_limits[1]
    ).all()


@pytest.mark.parametrize("name", ["int8", "uint12", "int18", "int32", "uint32"])
@pytest.mark.parametrize("scale", [1e-9, 0.1, 1 / 3, 2**-12])
def test_quantized_format_decodes_exactly_and_rounds_once(name, scale):
    number_format = QuantizedFormat.from_name(name, scale, 5)
    low, high = number_format.ordinal_limits
    integers = np.append(np.random.default_rng(0).integers(low, high, 200), [low, high])
    codes = number_format.from_ordinals(integers)
    exact_values = [(int(integer) - 5) * Fraction(scale) for integer in integers]
    assert np.array_equal(number_format.to_native(codes), integers)
    assert [number_format.decode_exact(code) for code in codes] == exact_values
    parts = zip(number_format.decode(codes), number_format.decode_residuals(codes), strict=True)
    assert [Fraction(high) + Fraction(low) for high, low in parts] == exact_values
    assert number_format.decodes_exactly == (not number_format.decode_residuals(codes).any())
    ties = (integers - 4.5) * scale
    rounded_ties = [min(round(Fraction(tie) / Fraction(scale)) + 5, high) for tie in ties]
    assert number_format.to_ordinals(number_format.encode([*ties, -np.inf, 1e308, np.nan])).tolist() == [
        *rounded_ties,
        low,
        high,
        5,
    ]


def test_normalize_dtype_name_accepts_aliases_and_rejects_unknown_names():
    spellings = {"float8_e4m3": "float8_e4m3", "f8E4M3": "float8_e4m3", "e4m3": "float8_e4m3fn", "int18": "int18"}
    spellings |= {"fp4_e2m1": "float4_e2m1fn", "torch.float8_e5m2fnuz": "float8_e5m2fnuz", "Q15": "q0.15"}
    assert {spelling: normalize_dtype_name(spelling) for spelling in spellings} == spellings
    assert "float4_e2m1fn" in expand_dtype_group("8_bit")
    for text, expected_message in {
        "int33": "33 bits",
        "q16.16": "33 bits",
        "float33": "float32",
        "e4m4": "unknown",
    }.items():
        with pytest.raises(UsageError, match=expected_message):
            normalize_dtype_name(text)


def test_split_names_ignores_commas_inside_brackets():
    names = split_names("a, softplus(beta=2, threshold=20),max(x, 0)")
    assert names == ["a", "softplus(beta=2, threshold=20)", "max(x, 0)"]


@pytest.mark.parametrize(
    ("function", "dtype", "quantization", "expected"),
    [
        ("sigmoid", "int8", Quantization(0.1), (0.1, 0, "int8", 1 / 256, -128)),
        ("sigmoid", "uint8", Quantization(0.1), (0.1, 0, "uint8", 1 / 256, 0)),
        ("tanh", "uint8", Quantization(0.1), (0.1, 0, "uint8", 1 / 128, 128)),
        ("double_sigmoid", "int8", Quantization(0.1), (0.1, 0, "int8", 1 / 128, 0)),
        ("sigmoid", "q3.12", None, (2**-12, 0, "int16", 2**-15, 0)),
        ("elo", "q4.27", None, (2**-27, 0, "int32", 2**-31, 0)),
        ("silu", "q3.12", Quantization(output_dtype="uq0.8"), (2**-12, 0, "uint8", 2**-8, 0)),
        ("silu", "int8", Quantization(0.1, 3, "f32"), (0.1, 3, "float32", None, None)),
        ("softmax2", "bf16", Quantization(output_dtype="f32"), (None, 0, "float32", None, None)),
        ("sigmoid", "f32", Quantization(output_dtype="uint8"), (None, 0, "uint8", 1 / 256, 0)),
    ],
)
def test_operation_resolves_default_quantization(function, dtype, quantization, expected):
    operation = Operation.from_names(function, dtype, quantization)
    assert operation.quantization == Quantization(*expected)
    assert Operation.from_names(function, operation.input_format.name, operation.quantization) == operation
    assert operation.input_format.matches_dtype_names([normalize_dtype_name(dtype)])


@pytest.mark.parametrize(
    ("function", "dtype", "quantization", "expected_message"),
    [
        ("silu", "int8", Quantization(0.1), "--output-scale"),
        ("sigmoid", "int8", None, "--input-scale"),
        ("sigmoid", "q3.12", Quantization(0.1), "its own scale"),
        ("softmax2", "int8", Quantization(0.1), "one argument"),
    ],
)
def test_operation_rejects_incompatible_quantization(function, dtype, quantization, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        Operation.from_names(function, dtype, quantization)


@for_narrow_formats
@pytest.mark.parametrize(("low", "high"), [("-0.3", "5.3"), ("0.7", "1000"), ("-inf", "-1"), ("1", "1")])
def test_bounds_contain_and_confine_codes(number_format, low, high):
    bounds = Bounds(low, high)
    codes = number_format.enumerate_codes()
    is_inside = (number_format.decode(codes) >= float(low)) & (number_format.decode(codes) <= float(high))
    assert np.array_equal(bounds.contains_codes(number_format, codes), is_inside)
    confined = bounds.confine_codes(number_format, codes)
    assert bounds.contains_codes(number_format, confined).all()
    assert np.array_equal(confined[is_inside], codes[is_inside])


def test_bounds_resolve_and_validate_endpoints():
    number_format = ALL_FLOATS["float32"]
    assert (
        number_format.to_native(Bounds("0.1", "0.1").get_endpoint_codes(number_format)).tolist()
        == [np.float32(0.1)] * 2
    )
    assert Bounds("0", "0x3f800000").get_endpoint_codes(number_format).tolist() == [0, 0x3F800000]
    assert Bounds().contains_codes(number_format, number_format.encode([np.nan])).all()
    with pytest.raises(UnsupportedError, match="no value from 500"):
        Operation.from_names("sigmoid", "float8_e4m3fn").with_bounds(Bounds("500"))
    for bounds, expected_message in ((Bounds("2", "1"), "above"), (Bounds("nan"), "NaN")):
        with pytest.raises(UsageError, match=expected_message):
            bounds.get_index_range(number_format)

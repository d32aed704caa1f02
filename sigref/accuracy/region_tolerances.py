"""The tolerance in force in each region of the x axis."""

import math

import numpy as np

from sigref import oracle
from sigref.accuracy.checker import AccuracyChecker
from sigref.loops.records import REGION_CEILING
from sigref.profiles.model import Profile
from sigref.results.operation_result import OperationResult
from sigref.results.regions import NAN_REGION, get_region_bounds
from sigref.results.run_report import PartialReport


def add_region_tolerances(report: PartialReport, profile: Profile) -> None:
    """Record in each result of `report` the parameters of `profile`, and its tolerance in each region, for plots."""
    for result in report.results:
        _add_result_tolerances(result, profile)


def _add_result_tolerances(result: OperationResult, profile: Profile) -> None:
    """Evaluate the tolerance at each region's midpoint. A second argument is 1 if it is a factor, and otherwise 0."""
    operation = result.operation
    parameters = profile.resolve_parameters(operation)
    result.terms = {name: value for name, value in parameters.items() if value and math.isfinite(value)}
    regions = [region for region in result.regions if region.index != NAN_REGION]
    bounds = np.clip([get_region_bounds(region.index) for region in regions], -2 * REGION_CEILING, 2 * REGION_CEILING)
    midpoints = bounds.reshape(-1, 2).mean(axis=1)
    second_arguments = np.full(len(regions), 1.0 if operation.function.gate else 0.0)
    inputs = tuple(map(operation.input_format.encode, (midpoints, second_arguments)))[: operation.function.arity]
    oracle_values = oracle.evaluate_values(operation, inputs)
    tolerances = AccuracyChecker(operation, profile).compute_tolerances(inputs, oracle_values)
    for region, tolerance, exact in zip(regions, tolerances.tolist(), oracle_values["high"], strict=True):
        region.limit_ulp = tolerance if math.isfinite(tolerance + exact) else None

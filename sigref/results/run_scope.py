"""What a run was asked to check, and how much of that it did check."""

from dataclasses import dataclass, field
from typing import Any, Literal

from sigref.formats.registry import get_base_dtype_name

ScenarioStatus = Literal["passed", "failed", "known", "not covered", "not run"]  # in the order of a report's footer


@dataclass
class ScenarioOutcome:
    """The status of one scenario in one type."""

    scenario: str
    function: str
    dtype: str
    status: ScenarioStatus
    reason: str | None = None
    needs: list[str] = field(default_factory=list)  # if it is not covered, the functions that the target lacks


@dataclass
class RunRequest:
    """What the user asked to check. A run that checks less has no verdict."""

    functions: list[str] = field(default_factory=list)  # those that were named
    dtypes: list[str] = field(default_factory=list)  # Q notation is preserved, whereas a result has intN
    low: str | None = None  # --from
    high: str | None = None  # --to
    selection: str | None = None  # the options that selected the scenarios, as they were written

    def get_dtype_spelling(self, dtype: str) -> str:
        """Return the name by which the user requested `dtype`, the type of a result."""
        return next((spelling for spelling in self.dtypes if get_base_dtype_name(spelling) == dtype), dtype)


@dataclass
class Coverage:
    """Which part of a sweep was done."""

    plan: dict[str, Any]  # all that determines the inputs; shards must agree on it
    shards: list[int]
    shard_count: int
    inputs_done: int
    inputs_planned: int  # in these shards
    interrupted: bool = False
    has_comparable_terms: bool = True  # False if `plan` states tolerances and ranges in an earlier form

    @property
    def is_complete(self) -> bool:
        """True if every planned input of these shards was checked."""
        return self.inputs_done == self.inputs_planned and not self.interrupted

    @property
    def is_shard(self) -> bool:
        """True if some shards of the sweep are missing."""
        return len(self.shards) < self.shard_count

    @property
    def shard(self) -> str:
        """The first shard, as --shard names it."""
        return f"{self.shards[0]}/{self.shard_count}"

    @property
    def is_sampled(self) -> bool:
        """True if the plan for any operation is a sample, not every input."""
        return any(plan["samples"] or plan.get("untabulated") for plan in self.plan["operations"].values())

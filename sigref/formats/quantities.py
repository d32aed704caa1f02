"""Formats a number with its unit, or with a noun that agrees with it."""


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Return `count` followed by `singular` if it is 1, and otherwise by `plural`, whose default adds an s."""
    if count == 1:
        return f"1 {singular}"
    return f"{count:,} {plural or singular + 's'}"


def get_unit_label(unit: str) -> str:
    """Return the printed name of the error unit `unit`. Comparison files store the LSB as "steps"."""
    return "LSB" if unit == "steps" else unit


def append_unit(number: str, unit: str) -> str:
    """Return the formatted `number` followed by the printed name of the error unit `unit`."""
    return f"{number} {get_unit_label(unit)}"

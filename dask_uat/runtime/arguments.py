"""Checks of arguments, with errors that name the argument and its limit."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def whole_number(value: Any, name: str, *, least: int = 1) -> int:
    """An int from an int or a whole float such as 1e9."""
    is_number = isinstance(value, int | float | np.integer | np.floating)
    if not is_number or isinstance(value, bool) or not (value >= least and value % 1 == 0):
        raise ValueError(f"{name} is {value!r}, but must be a whole number of {least} or more.")
    return int(value)


def bounded(value: Any, name: str, *, least: int = 1, most: int = 2**62) -> int:
    """A whole number that a 64-bit counter can hold."""
    number = whole_number(value, name, least=least)
    if number > most:
        raise ValueError(f"{name} is {value!r}, but must be at most {most:,}.")
    return number


def seed_from(random_state: Any) -> int:
    """A seed is a 64-bit key."""
    return bounded(random_state, "random_state", least=0, most=2**64 - 1)


def draw_seed(random_state: Any) -> int:
    """For estimators: as in scikit-learn, None or a generator gives a fresh seed."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31))
    return seed_from(random_state)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def one_of(value: Any, name: str, choices: Sequence[Any]) -> Any:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, but must be {' or '.join(map(repr, choices))}.")
    return value


def one_or_each(value: Any, length: int, name: str, each: str = "axis") -> list[Any]:
    """``length`` values, from one value or from one for each axis or output."""
    if isinstance(value, list | tuple):
        values = list(value)
    else:
        values = list(np.asarray(value)) if np.ndim(value) else [value]
    if len(values) not in (1, length):
        raise ValueError(
            f"{name} has {len(values)} values. Give one, or one for each {each} ({length})."
        )
    return values * (length // len(values))


def magnitudes(
    value: Any,
    length: int,
    name: str,
    *,
    each: str = "axis",
    zero: bool = False,
    infinite: bool = False,
) -> np.ndarray:
    """``length`` positive numbers, which may be ``zero`` or ``infinite`` if that is allowed."""
    values = one_or_each(value, length, name, each)
    try:
        numbers = np.array([float(number) for number in values])
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.all((np.isfinite(numbers) | infinite) & ((numbers >= 0) if zero else (numbers > 0))):
        limit = "0 or more" if zero else "above 0"
        raise ValueError(
            f"{name} is {value!r}, but must be a{'' if infinite else ' finite'} number, {limit}."
        )
    return numbers


def probability(value: Any, name: str) -> float:
    if not isinstance(value, float | np.floating) or not 0 < value < 1:
        raise ValueError(f"{name} is {value!r}, but must lie between 0 and 1, such as 0.05.")
    return float(value)

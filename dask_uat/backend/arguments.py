"""Checks of the arguments that every seeded network takes."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from dask.utils import format_bytes

from dask_uat.runtime.settings import task_memory


def whole_number(name: str, value: Any, least: int = 1, most: int = 2**62) -> int:
    """``value`` as an int; a whole float such as 1e9 is accepted."""
    advice = f"{name} is {value!r}, but must be a whole number from {least} to {most:,}."
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(advice)
    if not (isinstance(value, Integral) or float(value).is_integer()):
        raise ValueError(advice)
    number = int(value)  # type: ignore[call-overload]
    if not least <= number <= most:
        raise ValueError(advice)
    return number


def seed_from(random_state: Any) -> int:
    """The seed is Philox's 64-bit key."""
    return whole_number("random_state", random_state, 0, 2**64 - 1)


def one_of(name: str, value: Any, choices: Sequence[Any]) -> Any:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, but must be {' or '.join(map(repr, choices))}.")
    return value


def spare_task_memory(needed: int, job: str, remedy: str) -> int:
    """What is left of a task's memory beyond the least that a job needs, or a refusal."""
    budget = task_memory()
    if needed > budget:
        # Twice the least leaves room for blocks that are large enough to be fast.
        ample = f"{-(-2 * needed // 2**20)}MiB"
        raise ValueError(
            f"{job} needs {format_bytes(needed)} of memory in one task, but uat.task-memory is "
            f"{format_bytes(budget)}. {remedy}, or raise the budget: "
            f"dask.config.set({{'uat.task-memory': '{ample}'}}), or "
            f"DASK_UAT__TASK_MEMORY={ample} in the environment."
        )
    return budget - needed

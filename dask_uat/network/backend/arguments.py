"""Checks of the arguments that every seeded network takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.utils import format_bytes

from dask_uat.runtime.arguments import whole_number
from dask_uat.runtime.settings import task_memory


def bounded(value: Any, name: str, *, least: int = 1, most: int = 2**62) -> int:
    """A whole number that the stream's counters can hold."""
    number = whole_number(value, name, least=least)
    if number > most:
        raise ValueError(f"{name} is {value!r}, but must be at most {most:,}.")
    return number


def seed_from(random_state: Any) -> int:
    """The seed is Philox's 64-bit key."""
    return bounded(random_state, "random_state", least=0, most=2**64 - 1)


def draw_seed(random_state: Any) -> int:
    """For estimators: as in scikit-learn, None or a generator gives a fresh seed."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31))
    return seed_from(random_state)


def one_of(value: Any, name: str, choices: Sequence[Any]) -> Any:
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

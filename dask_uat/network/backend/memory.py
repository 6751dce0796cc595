"""Whether a job fits the memory of a task."""

from dask.utils import format_bytes

from dask_uat.runtime.settings import task_memory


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

"""How a width that was asked for is shared among regions, members and layers."""

from typing import Any

import numpy as np

from dask_uat.runtime.arguments import is_auto, whole_number
from dask_uat.wide.experts.features import FEATURES
from dask_uat.wide.experts.growing import MOST_LAYERS, ROWS_PER_KEY, Plan

#: The same experts gain more in a few layers than in one.
_FEWEST_LAYERS = 3


def parse_width(width: Any) -> int | None:
    """None is automatic."""
    if is_auto(width):
        return None
    try:
        return whole_number(width, "width", least=0)
    except ValueError:
        raise ValueError(
            f"width is {width!r}, but must be 'auto' or a whole number of 0 or more, such as 1e6."
        ) from None


def require_usable(width: int | None, n_rows: int | None) -> None:
    """A layer with more features than rows has nothing to fit them to."""
    if width and n_rows and width > (most := MOST_LAYERS * max(n_rows, FEATURES)):
        raise ValueError(
            f"width is {width:,}, but {n_rows:,} rows can use at most {most:,} features. "
            "Give that many or fewer, or 'auto'."
        )


def count_experts(width: int, n_members: int) -> int:
    """A narrow model has smaller experts, so that each member has one; but none under 4."""
    return max(-(-width // FEATURES), min(n_members, width // 4))


def plans(width: int | None, sizes: np.ndarray, n_members: int) -> list[Plan]:
    """For regions with these numbers of rows: one for each member of the first, and so on."""
    sizes = np.repeat(sizes, n_members)
    if width is None:
        return [Plan()] * len(sizes)
    n_experts = count_experts(width, n_members)
    ends = np.rint(np.cumsum(sizes) / sizes.sum() * n_experts).astype(int)
    n_features = round(width / max(n_experts, 1))
    shares = zip(np.diff(ends, prepend=0).tolist(), sizes.tolist(), strict=True)
    return [Plan(_keys(n_own, size), n_features) for n_own, size in shares]


def _keys(n_experts: int, n_rows: float) -> tuple[int, ...]:
    """One key for the first layer, and the rest spread evenly."""
    rest = n_experts - 1
    if rest < 1:
        return (1,) * n_experts
    n_layers = int(np.clip(round(rest * ROWS_PER_KEY / n_rows), _FEWEST_LAYERS, MOST_LAYERS - 1))
    # With fewer than three keys, every expert would see every row.
    n_layers = min(n_layers, max(1, rest // 3))
    return (1, *((rest + number) // n_layers for number in range(n_layers)))

"""The periods along one input that a map is averaged over, and the instants in each."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from dask_uat.maps.slices import sampled_steps
from dask_uat.models.protocol import Surface
from dask_uat.samples import Schema
from dask_uat.samples.selection import fold
from dask_uat.samples.times import DAY, to_dates, to_seconds

_MOST_PERIODS = 2**16
#: A period is cut into no more instants than this, and its errors are worked out at that many.
_MOST_INSTANTS, _ERROR_NODES = 2**9, 6


@dataclass(frozen=True, eq=False)
class Period:
    axis: int
    #: Its coordinate, and the ends of the part of it that is averaged.
    label: float
    ends: tuple[float, float]
    #: Each stands for this ``step``, which is 0 for a slice.
    instants: np.ndarray
    step: float
    #: The instants are those of regular samples, and nothing between them counts.
    is_discrete: bool

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the instants at which errors are taken, and how many each stands for."""
        n_nodes = min(len(self.instants), _ERROR_NODES)
        edges = np.arange(n_nodes + 1) * len(self.instants) // n_nodes
        return (edges[:-1] + edges[1:]) // 2, np.diff(edges)


def slices_at(axis: int, values: np.ndarray) -> list[Period]:
    return [Period(axis, at, (at, at), np.array([at]), 0.0, True) for at in values.tolist()]


def parse_mean_over(mean_over: Any, schema: Schema) -> tuple[int, Any]:
    """The axis; and a pandas offset, a length or the edges. It needs no fitted model."""
    if not isinstance(mean_over, Mapping) or len(mean_over) != 1:
        raise ValueError(
            f"mean_over is {mean_over!r:.60}. Give one input and its period, as {{'time': 'MS'}} "
            "(--mean-over time=MS in a command)."
        )
    ((name, rule),) = mean_over.items()
    axes = [at for at, label in enumerate(schema.input_labels) if fold(label) == fold(str(name))]
    if not (axes := axes or (list(schema.time_inputs) if name == "time" else [])):
        raise ValueError(
            f"mean_over names {name!r}, but the inputs are {', '.join(schema.input_labels)}."
        )
    is_date = axes[0] in schema.time_inputs
    try:
        if np.ndim(rule) == 1:
            edges = np.array([_as_number(edge, is_date) for edge in rule])
            if len(edges) > 1 and np.all(np.diff(edges) > 0) and np.isfinite(edges).all():
                return axes[0], edges
        elif is_date:
            from pandas.tseries.frequencies import to_offset

            # pandas would read "1M" as a minute or as a month's end, by its release.
            if not re.fullmatch(r"\d*[MQYA]", str(rule)) and (offset := to_offset(rule)).n > 0:
                return axes[0], offset
        elif 0 < float(rule) < math.inf:
            return axes[0], float(rule)
    except (TypeError, ValueError):
        pass
    remedy = (
        "a period as pandas names it, such as 'D', 'MS', 'QS-DEC' or 'YS', or the dates between"
        if is_date
        else "a length or the edges of the periods, since it holds numbers. Months need dates"
    )
    raise ValueError(f"mean_over gives {rule!r:.60} for {name!r}. Give {remedy}.")


def periods_of(model: Surface, mean_over: Any, bounds: np.ndarray | None = None) -> list[Period]:
    """Those that meet the samples' range, and any d × 2 bounds. Each is cut to them."""
    axis, rule = parse_mean_over(mean_over, model.schema_)
    (lo, hi), label = model.bounds_[axis], model.schema_.input_labels[axis]
    dates = sampled_steps(model, axis)
    if bounds is not None:
        lo, hi = max(lo, bounds[axis, 0]), min(hi, bounds[axis, 1])
    if dates is not None:
        step, dates = float(np.diff(dates).mean()), dates[(lo <= dates) & (dates <= hi)]
    labels, edges = _edges(rule, lo, hi) if lo <= hi else (np.empty(0), np.zeros(1))
    periods = []
    # Periods that are shorter than the samples' step are cut from the continuous surface.
    if dates is not None and np.diff(cuts := np.searchsorted(dates, edges))[1:-1].all():
        for at, first, last, own in zip(
            labels, edges, edges[1:], np.split(dates, cuts)[1:], strict=False
        ):
            if len(own):
                # A period that lacks none of its steps is whole.
                first = first if own[0] - first < step else own[0]
                last = last if last - own[-1] < 1.5 * step else own[-1] + step
                periods.append(Period(axis, at, (first, last), own, step, True))
    else:
        facts, edges = model.summary(), edges.clip(lo, hi)
        finest = max(facts["spacing"][axis], facts["sample_spacing"][axis] / 2)
        for at, first, last in zip(labels, edges, edges[1:], strict=False):
            if count := min(math.ceil((last - first) / finest), _MOST_INSTANTS):
                step = (last - first) / count
                instants = first + (np.arange(count) + 0.5) * step
                periods.append(Period(axis, at, (first, last), instants, step, False))
    if not periods:
        raise ValueError(
            f"No period of mean_over meets the samples' range of {label!r}. Check its edges and "
            "the bounds."
        )
    return periods


def _as_number(edge: Any, is_date: bool) -> float:
    import pandas as pd

    if is_date and not isinstance(edge, Real):
        return pd.Timestamp(edge).timestamp()
    return float(edge)


def _edges(rule: Any, lo: float, hi: float) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the periods from ``lo`` to ``hi``, and one more edge."""
    import pandas as pd

    if isinstance(rule, np.ndarray):
        return (rule[:-1] + rule[1:]) / 2, rule
    first, last = pd.DatetimeIndex(to_dates([lo, hi]))
    length = (
        rule if isinstance(rule, float) else (first + 2 * rule - (first + rule)).total_seconds()
    )
    if (hi - lo) / length > _MOST_PERIODS:
        raise ValueError(
            f"mean_over gives {(hi - lo) / length:,.0f} periods, but the limit is "
            f"{_MOST_PERIODS:,}. Give longer ones, or smaller bounds."
        )
    if isinstance(rule, float):
        return _edges(rule * np.arange(lo // rule, hi // rule + 2), lo, hi)
    groups = pd.Series(0, [first, last]).resample(rule)
    labels = groups.size().index
    if pd.Grouper(freq=rule).closed == "left":
        return to_seconds(labels), to_seconds(labels.append(labels[-1:] + rule))
    # A week or a month's end is labelled by its last day.
    return to_seconds(labels), to_seconds((labels[:1] - rule).append(labels)) + DAY

"""Fit every region's layers, wherever tasks run, and gather what their held-out rows showed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from dask.delayed import Delayed

from dask_uat.cubes.passes.graphs import each
from dask_uat.models.parts import Holder, secured
from dask_uat.network.backend.placement import tasks
from dask_uat.runtime import settings
from dask_uat.runtime.layers import held
from dask_uat.runtime.scheduling import active_client, compute
from dask_uat.store import Record
from dask_uat.store.packing import pack
from dask_uat.wide import widths
from dask_uat.wide.dealing import Coder, Dealer, dealt
from dask_uat.wide.embedding.embedding import Embedding
from dask_uat.wide.experts.growing import Plan, grow
from dask_uat.wide.experts.layer import Layer
from dask_uat.wide.regions import Regions
from dask_uat.wide.resuming import Stash
from dask_uat.wide.storing import to_arrays
from dask_uat.wide.survey import Survey

#: The rows of a region, at most: enough for a hundred keys, so that few of them are at its edge.
_REGION_ROWS = 2**16
#: A region may have this many times its share, as the cuts come from a sample.
_SLACK = 3
#: The held-out rows that come back, from which the errors are learnt.
_MOST_RETURNED = 2**16


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some held-out rows, with what the layers add there, and what is left."""

    places: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    added: np.ndarray
    residuals: np.ndarray


@dataclass(frozen=True, eq=False)
class Report:
    """Of one member in one region."""

    widths: np.ndarray
    #: As in ``Growth``, and the sum of the weights behind them.
    squares: np.ndarray
    weight: float
    held_out: HeldOut
    n_bytes: int


@dataclass(frozen=True, eq=False)
class _Outcome:
    layers: tuple[Layer, ...]
    report: Report


@dataclass(frozen=True, eq=False)
class _Job:
    members: tuple[Embedding, ...]
    seed: int
    device: str
    n_returned: int
    stash: Stash

    def run(self, number: int, plan: Plan, bag: list[np.ndarray]) -> _Outcome:
        member, rows = number % len(self.members), bag[0]
        is_held = rows["fold"] == member
        rows = rows.take(np.argsort(rows["turn"] >> 1 | is_held.astype(np.uint64) << 63))
        n_fitted = len(rows) - int(is_held.sum())
        growth = grow(self.members[member], rows, n_fitted, plan, self.seed, self.device)
        hidden = rows[n_fitted:]
        columns = hidden["places"], hidden["weight"], hidden["unit"], growth.added, growth.residuals
        report = Report(
            widths=np.array([layer.width for layer in growth.layers], int),
            squares=growth.squares,
            weight=hidden["weight"].sum(dtype=float),
            held_out=HeldOut(*(column[: self.n_returned].copy() for column in columns)),
            n_bytes=sum(array.nbytes for array in to_arrays(growth.layers).values()),
        )
        self.stash.keep(str(number), outcome := _Outcome(growth.layers, report))
        return outcome


@dataclass(frozen=True, eq=False)
class Widened:
    regions: Regions
    #: One of each for every member of the first region, and so on.
    parts: Sequence[Holder]
    reports: Sequence[Report]


def widen(
    survey: Survey,
    coder: Coder,
    sample: np.ndarray,
    members: tuple[Embedding, ...],
    width: int | None,
    device: str,
    stash: Stash,
) -> Widened:
    """``sample`` is the survey's, coded."""
    n_rows, n_members = survey.tally.usable, len(members)
    # A row's channels, slopes and features are all held at once.
    row_bytes = 16 * (len(members[0].view.axes) + 64)
    region_rows = max(2**10, min(_REGION_ROWS, settings.task_memory() // _SLACK // row_bytes))
    n_regions = _count_regions(n_rows / region_rows, n_members, width)
    points = members[0].points(sample["places"][: Regions.rows_needed(n_regions)])
    regions, most_rows = Regions.of(points, n_regions), _SLACK * region_rows
    sizes = np.bincount(regions.homes(points), minlength=n_regions) * n_rows / len(points)
    plans = widths.plans(width, np.minimum(sizes, most_rows), n_members)
    dealer = Dealer(coder, members[0], regions, most_rows, most_rows * n_regions / n_rows)

    n_returned = min(_MOST_RETURNED, settings.task_memory() // row_bytes) // len(plans) + 1
    job = held(_Job(members, survey.reading.seed, device, n_returned, stash))
    finished = sorted(map(int, stash.names()))
    numbers = sorted(set(range(len(plans))).difference(finished))
    whole = sample if len(sample) == n_rows and active_client() is None else None
    with dealt(dealer, survey.reading, whole, {n // n_members for n in numbers}) as bags:
        calls = [(_Job.run, job, n, plans[n], bags[n // n_members]) for n in numbers]
        loads = each(partial(stash.load, _Outcome), "resume", list(map(str, finished)))
        outcomes = [*tasks("experts", calls, device=device), *loads]
        return Widened(regions, *_finish([outcomes[at] for at in np.argsort(numbers + finished)]))


def _count_regions(n_needed: float, n_members: int, width: int | None) -> int:
    """A power of two. There are two tasks at least, unless there are too few experts for that."""
    n_regions = 1 << int(np.ceil(np.log2(max(n_needed, 2 / n_members, 1))))
    if width is None:
        return n_regions
    n_affordable = max(1, widths.count_experts(width, n_members) // n_members)
    return min(n_regions, 1 << (n_affordable.bit_length() - 1))


def _finish(outcomes: list[Delayed]) -> tuple[Sequence[Holder], Sequence[Report]]:
    reports = each(attrgetter("report"), "report", outcomes)
    options: dict[str, Any] = {
        "label": "Fitting the experts",
        "unit": "regions",
        "optimize_graph": False,
    }
    amounts = {report.key: 1 for report in reports}
    if (client := active_client()) is None:
        found = compute(*each(_record, "part", outcomes), *reports, amounts=amounts, **options)
        return found[: len(reports)], found[len(reports) :]
    futures = client.compute([*each(_packed, "part", outcomes), *reports], optimize_graph=False)
    found = compute(*reports, amounts=amounts, **options)
    return secured(client, futures[: len(reports)], sum(each.n_bytes for each in found)), found


def _record(outcome: _Outcome) -> Record:
    return Record({}, to_arrays(outcome.layers))


def _packed(outcome: _Outcome) -> bytes:
    return pack(_record(outcome))

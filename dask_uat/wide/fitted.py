"""Everything that a fit leaves behind, and its stored form."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dask_uat import store
from dask_uat.cubes.tables.table import with_tuples
from dask_uat.models.parts import Holder, LazyParts
from dask_uat.runtime import settings
from dask_uat.samples import Schema
from dask_uat.wide.coding import MOST_KNOTS, Coding
from dask_uat.wide.embedding.channels import layout
from dask_uat.wide.embedding.embedding import Embedding
from dask_uat.wide.embedding.net import N_HIDDEN, UNITS, Net
from dask_uat.wide.errors import Errors
from dask_uat.wide.experts.layer import Layer
from dask_uat.wide.reach import Reach
from dask_uat.wide.regions import Regions
from dask_uat.wide.storing import from_arrays, to_arrays

Layers = tuple[Layer, ...]


@dataclass(frozen=True, eq=False)
class Head:
    """All but the experts. It is small, whatever the rows and the width."""

    coding: Coding
    members: tuple[Embedding, ...]
    regions: Regions
    errors: Errors
    reach: Reach
    #: 2 × targets: the least and the greatest that was fitted.
    target_ends: np.ndarray


@dataclass(frozen=True, eq=False)
class Fitted:
    schema: Schema
    head: Head
    #: The layers of every member of the first region, and so on.
    experts: LazyParts[Layers]
    #: The settings used and the diagnostics, in JSON's types.
    facts: dict[str, Any]

    @classmethod
    def of(
        cls, schema: Schema, head: Head, parts: Sequence[Holder], facts: dict[str, Any]
    ) -> "Fitted":
        read = partial(_read_layers, head.members[0].hidden_axes.shape[1], schema.n_outputs)
        return cls(schema, head, LazyParts(parts, read), facts)

    @property
    def order(self) -> tuple[int, ...]:
        """For each input as the user gave them, its position among the inputs and covariates."""
        return tuple(self.facts["order"])

    def for_tasks(self) -> "Fitted":
        """What a predictor carries."""
        return replace(self, experts=self.experts.for_tasks())

    def to_record(self) -> store.Record:
        parts = {"head": store.Record({}, to_arrays(self.head)), **self.experts.to_store("experts")}
        return store.Record({"schema": asdict(self.schema), "facts": self.facts}, {}, parts=parts)

    @classmethod
    def from_record(cls, record: store.Record) -> "Fitted":
        schema = Schema(**with_tuples(record.fields["schema"]))
        head = from_arrays(Head, record.parts["head"].load().arrays)
        _require(_is_sound(head, schema))
        parts: dict[str, Any] = dict(record.parts)
        # A small model is read whole, so that it outlives its store.
        if sum(part.nbytes for part in parts.values()) <= settings.task_memory():
            parts = store.load_parts(parts)
        holders = [parts[f"experts-{n}"] for n in range(len(head.regions) * len(head.members))]
        return cls.of(schema, head, holders, record.fields["facts"])


# The kernels check no index, so what follows refuses a store that would send them out of range.


def _require(is_sound: bool) -> None:
    if not is_sound:
        raise ValueError(
            "The network is damaged: its arrays do not fit each other. "
            "Restore a copy, or make it again."
        )


def _read_layers(n_units: int, n_outputs: int, record: store.Record, _: int) -> Layers:
    layers = from_arrays(Layers, record.arrays)
    for layer in layers:
        n, n_axes = len(layer.keys), len(layer.view.lengths)
        shapes = [each.shape for each in (layer.keys, *layer.frames)]
        wanted = [(n, n_axes), (n, n_axes), (n, n_axes, n_axes), (n, n_units), (n,)]
        _require(shapes == wanted and layer.view.axes.shape[1:] == (n_axes,))
        _require(0 < n < 2**15 and layer.readouts.shape[:-1] == (n, n_outputs))
    return layers


def _is_sound(head: Head, schema: Schema) -> bool:
    coding, members, reach = head.coding, head.members, head.reach
    n_inputs, n_knots = schema.n_inputs + len(schema.covariate_names), list(map(len, coding.knots))
    sources, starts = layout(
        [*map(len, coding.warp_knots), *coding.n_classes], len(coding.warp_knots)
    )
    sizes = [len(sources) + 1, *[UNITS] * N_HIDDEN, schema.n_outputs]

    def fits(net: Net) -> bool:
        return (
            np.array_equal(net.channels.sources, sources)
            and np.array_equal(net.channels.starts, starts)
            and net.table.shape == (starts[-1] + 1,)
            and [each.shape for each in net.weights] == list(pairwise(sizes))
        )

    nets = [head.errors.total.net, head.errors.own.net, *(n for m in members for n in m.nets)]
    return bool(
        sorted([*coding.numbers, *coding.classes]) == list(range(n_inputs))
        and len(coding.numbers) == len(n_knots) == len(coding.middles)
        and all(0 < len(k) <= MOST_KNOTS and np.all(k[1:] > k[:-1]) for k in coding.knots)
        and all(np.isfinite(knots).all() for knots in coding.knots)
        and np.all((coding.middles >= 0) & (coding.middles + 1 <= n_knots))
        and all(map(fits, nets))
        and len({member.hidden_axes.shape for member in members}) == 1
        and len(reach.centres)
        and reach.centres.shape[1:] == members[0].view.axes.shape[1:]
    )

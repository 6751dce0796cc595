"""The way between a surface's fitted scale and the user's values.

    transform(sample) = surface + lines + lasting(place) + trend(covariates) + offset(group) + noise

Whatever gives values to a user, such as a prediction or a draw, passes them through ``restore``.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from dask_uat import store
from dask_uat.cubes.tables.table import with_tuples
from dask_uat.samples import Block, Schema
from dask_uat.surface.effects.lasting import Lasting
from dask_uat.surface.effects.offsets import Offsets
from dask_uat.surface.effects.transforms import TRANSFORMS, Transform
from dask_uat.surface.effects.trend import Trend
from dask_uat.surface.lines.fields import Lines


@dataclass(frozen=True, eq=False)
class Effects:
    """*Fields* are the surface's own values, … × n × columns, at the n rows of a block."""

    #: The user's, which the surface's own are not with an angle or a margin.
    schema: Schema
    bounds: np.ndarray
    transform: Transform = TRANSFORMS[None]
    #: 2 × D, infinite where there is none.
    limits: np.ndarray | None = None
    trend: Trend | None = None
    offsets: Offsets | None = None
    lasting: Lasting | None = None
    lines: Lines | None = None
    #: For each output: the samples' spread about the truth, over that about the fitted terms.
    inflation: np.ndarray | None = None
    #: Where places repeat along a third input: its values at the samples, unless they are many.
    times: np.ndarray | None = None
    #: What the summary has besides the surface's own facts, or in their place.
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def changes_values(self) -> bool:
        """If not, ``restore`` gives the fields as they are."""
        adds = self.trend or self.lasting or self.lines
        return bool(self.transform.name or self.limits is not None or adds)

    def absorbing(self, shares: np.ndarray) -> "Effects":
        """With further terms, which took these shares of the samples' degrees of freedom."""
        before = 1.0 if self.inflation is None else self.inflation
        return replace(self, inflation=before / np.sqrt(1 - shares))

    def inflated(self, spread: np.ndarray) -> np.ndarray:
        """The surface's std or noise, with what the terms absorbed given back."""
        return spread if self.inflation is None else spread * self.inflation

    def remove(self, block: Block) -> np.ndarray:
        """What the surface is fitted to: the target transformed, less all the effects."""
        values = np.array(block.outputs, np.float64).T
        if block.excluded is not None:
            values[block.excluded] = np.nan
        if block.weight is not None and self.transform.name == "log":
            values[(block.weight == 0)[:, None] & (values <= 0)] = 1.0
        fields = self.transform.forward(values)
        if self.trend is not None:
            fields -= self.trend.at(block.covariates)
        if self.offsets is not None and block.group is not None:
            fields -= self.offsets.of(block.group)
        if self.lasting is not None:
            fields -= self.lasting.at(block.inputs)
        if self.lines is not None:
            fields -= self.lines.removed(block.inputs)
        return fields

    def restore(self, fields: np.ndarray, block: Block) -> np.ndarray:
        """… × n × D: with the trend added, the transform undone and the limits applied."""
        return self.limited(self.transform.back(self.with_trend(fields, block)))

    def with_trend(self, fields: np.ndarray, block: Block) -> np.ndarray:
        """With the covariates' effects, any part that lasts, and the lines."""
        fields = fields if self.trend is None else fields + self.trend.at(block.covariates)
        fields = fields if self.lasting is None else fields + self.lasting.at(block.inputs)
        return fields if self.lines is None else self.lines.restored(fields, block.inputs)

    def with_offset(self, noise: np.ndarray, block: Block) -> np.ndarray:
        """The scatter of samples about the surface. With no group, they are of a new one."""
        return noise if self.offsets is None else np.hypot(noise, self.offsets.scatter(block.group))

    def limited(self, values: np.ndarray) -> np.ndarray:
        return values if self.limits is None else np.clip(values, *self.limits)

    def std(self, own: np.ndarray, block: Block) -> np.ndarray:
        """The whole, from the fields' own."""
        lasting = () if self.lasting is None else self.lasting.variances_at(block.inputs)
        std = np.hypot(self.inflated(own), np.sqrt(sum(lasting, self.terms_variance(block))))
        return std if self.lines is None else self.lines.std(std, block.inputs)

    def terms_variance(self, block: Block, whole: bool = False) -> np.ndarray | float:
        """The coefficients' and offsets' variance: the ``whole``, or what the fields' lacks."""
        of_trend = 0.0 if self.trend is None else self.trend.variance(block.covariates, whole)
        return of_trend + (0.0 if self.offsets is None else self.offsets.variance(block.inputs))

    def refuse(self, what: str, *names: str) -> None:
        """For what does not go with "log", "angle", "covariates", "group", "robust" or "lines"."""
        given = {
            self.transform.name: f"transform={self.transform.name!r}",
            "covariates": self.trend and f"covariates={list(self.schema.covariate_names)}",
            "group": self.offsets and f"group={self.schema.group_name!r}",
            "robust": self.facts.get("robust") and "robust=True",
            "lines": " and ".join(self.facts.get("lines", ())),
        }
        if found := [str(given[name]) for name in names if given.get(name)]:
            raise ValueError(
                f"{what} does not go with {' and '.join(found)}, which this surface was fitted "
                "with. Fit one without."
            )

    def added_to(self, record: store.Record) -> store.Record:
        """A plain surface's record stays as it is."""
        if not self.facts:
            return record
        fields = {"schema": asdict(self.schema), "transform": self.transform.name}
        named = {"bounds": self.bounds, "limits": self.limits, "inflation": self.inflation}
        named["times"] = self.times
        arrays = {name: each for name, each in named.items() if each is not None}
        parts = {"effects": store.Record(fields | {"facts": self.facts}, arrays)}
        terms = {"trend": self.trend, "offsets": self.offsets, "lines": self.lines}
        parts |= {name: each.to_record() for name, each in terms.items() if each is not None}
        record = replace(record, parts={**record.parts, **parts})
        return record if self.lasting is None else self.lasting.added_to(record)

    @classmethod
    def from_record(cls, record: store.Record) -> "Effects | None":
        if "effects" not in record.parts:
            return None
        own = record.parts["effects"].load()
        trend, offsets, lines = map(record.parts.get, ("trend", "offsets", "lines"))
        return cls(
            schema=Schema(**with_tuples(own.fields["schema"])),
            bounds=own.arrays["bounds"],
            transform=TRANSFORMS[own.fields["transform"]],
            limits=own.arrays.get("limits"),
            trend=None if trend is None else Trend.from_record(trend.load()),
            offsets=None if offsets is None else Offsets.from_record(offsets.load()),
            lasting=Lasting.from_record(record),
            lines=None if lines is None else Lines.from_record(lines.load()),
            inflation=own.arrays.get("inflation"),
            times=own.arrays.get("times"),
            facts=own.fields["facts"],
        )

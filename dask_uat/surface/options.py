"""The estimator's arguments, checked before any sample is read."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.request import GridRequest, lengths
from dask_uat.cubes.statistics import parse_statistics
from dask_uat.runtime.arguments import draw_seed, is_auto, magnitudes, one_of, one_or_each
from dask_uat.samples import Samples, Schema
from dask_uat.surface.lines.given import Drawing, read_drawings
from dask_uat.surface.splines.lattices import MOST_TILED_AXES

#: A point lies under 4ᵈ splines.
MOST_INPUTS = 6
#: What ``Options.parse`` reads, in the order that a store keeps them.
PARAMETERS = (
    *("bounds", "breaklines", "checkpoint", "faults", "flatten", "limits", "margin", "period"),
    *("random_state", "reference", "robust", "smoothing", "spacing", "statistic", "tension"),
    *("tolerance", "transform"),
)


@dataclass(frozen=True)
class Options:
    """None stands for a setting that is automatic."""

    request: GridRequest
    statistic: str
    smoothing: np.ndarray | None
    tolerance: np.ndarray | None
    seed: int
    checkpoint: str | os.PathLike[str] | None
    tension: float
    robust: bool
    #: 2 × D, infinite where there is none.
    limits: np.ndarray | None
    transform: str | None
    margin: np.ndarray
    #: From n × d inputs to the number of the group there, so that whole groups are held out.
    groups_at: Callable[[np.ndarray], np.ndarray] | None = None
    #: The fit is of one part of a field, so its values say nothing of the settings that it needs.
    is_part: bool = False
    #: The faults, breaklines and level polygons, in the model's system.
    lines: Sequence[Drawing] = ()
    #: The groups that hold the datum.
    reference: Sequence[Any] = ()

    @classmethod
    def parse(
        cls,
        params: dict[str, Any],
        schema: Schema,
        longitudes: list[int],
        storage_options: dict[str, Any] | None = None,
    ) -> "Options":
        """``longitudes`` are the axes that have the period 360 unless another is given."""
        if schema.n_inputs > MOST_INPUTS:
            raise ValueError(
                f"There are {schema.n_inputs:,} inputs, but a surface has at most {MOST_INPUTS}. "
                "NetworkRegressor (`dask-uat network`) takes many."
            )
        given = {name: value for name, value in params.items() if not is_auto(value)}
        periods = one_or_each(params["period"], schema.n_inputs, "period")
        periods = [360 if p is None and a in longitudes else p for a, p in enumerate(periods)]
        request = GridRequest.parse(schema, None, given.get("spacing"), params["bounds"], periods)

        def each_output(name: str, zero: bool) -> np.ndarray | None:
            if given.get(name) is None:
                return None
            return magnitudes(given[name], schema.n_outputs, name, each="output", zero=zero)

        options = cls(
            request=request,
            statistic=_statistic(params["statistic"]),
            smoothing=each_output("smoothing", zero=False),
            tolerance=each_output("tolerance", zero=True),
            seed=draw_seed(params["random_state"]),
            checkpoint=params["checkpoint"],
            tension=_tension(params["tension"], schema.n_inputs),
            robust=bool(one_of(params["robust"], "robust", (True, False))),
            limits=_limits(params["limits"], schema.n_outputs),
            transform=one_of(params["transform"], "transform", (None, "log", "angle")),
            margin=lengths(params["margin"], schema, "margin", zero=True),
            lines=read_drawings(params, schema, storage_options),
            reference=_reference(params["reference"], schema),
        )
        options._check_transform(schema)
        for drawing in options.lines:
            options._check_heights(drawing, schema)
        return options

    def check_source(self, source: object) -> None:
        """A table has pooled the samples, which some settings must see one by one."""
        given = {"robust": self.robust, "transform": self.transform, "margin": self.margin.any()}
        given |= {each.role: True for each in self.lines}
        if not isinstance(source, Samples) and (names := [n for n in given if given[n]]):
            raise ValueError(
                f"A table cannot be fitted with {' or '.join(names)}, since its samples are pooled "
                "already. Fit the samples themselves."
            )

    def _check_transform(self, schema: Schema) -> None:
        is_rounded = self.tolerance is not None and bool(self.tolerance.any())
        clashes = {"a tolerance other than 0": is_rounded}
        if self.transform == "angle":
            clashes |= {
                "limits": self.limits is not None,
                f"statistic={self.statistic!r}": self.statistic != "mean",
                "covariates": bool(schema.covariate_names),
                "a group": bool(schema.group_name),
            }
        elif self.limits is not None:
            clashes["limits that end at 0 or below"] = self.limits[1].min() <= 0
        if self.transform and (names := [name for name in clashes if clashes[name]]):
            raise ValueError(
                f"transform={self.transform!r} does not go with {' or '.join(names)}. "
                "Leave one of them out."
            )

    def _check_heights(self, drawing: Drawing, schema: Schema) -> None:
        heights = drawing.all_heights
        if not len(heights) and drawing.role != "flatten":
            return
        clashes = {
            "a third input": schema.n_inputs > 2,
            "covariates": bool(schema.covariate_names),
            "transform='angle'": self.transform == "angle",
            "several targets": schema.n_outputs > 1 and bool(len(heights)),
            "transform='log', as one is 0 or less": self.transform == "log"
            and (heights <= 0).any(),
        }
        if names := [name for name in clashes if clashes[name]]:
            what = "heights" if len(heights) else "levels"
            raise ValueError(
                f"The {what} of {drawing.name} do not go with {' or '.join(names)}. Leave one of "
                "them out."
            )

    @property
    def statistics(self) -> tuple[str, ...]:
        """What the table must hold besides its means."""
        return ("centroid",) if self.statistic == "mean" else ("centroid", self.statistic)

    @property
    def automatic(self) -> list[str]:
        settings = {
            "spacing": self.request.spacing,
            "smoothing": self.smoothing,
            "tolerance": self.tolerance,
        }
        return [name for name, value in settings.items() if value is None]


def _reference(given: Any, schema: Schema) -> list[Any]:
    if given is None:
        return []
    if not schema.group_name:
        raise ValueError(
            f"reference is {given!r:.60}, but the samples have no group. Name its column with "
            "group= in open_samples (--group in a command)."
        )
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    if not (groups := list(given) if is_several else [given]):
        raise ValueError("reference is empty. Give a group or a list of groups, or leave it out.")
    return groups


def _tension(given: Any, n_inputs: int) -> float:
    if not isinstance(given, Real) or not 0 <= float(given) <= 1:
        raise ValueError(f"tension is {given!r}. Give a number from 0 to 1.")
    if given and n_inputs > MOST_TILED_AXES:
        raise ValueError(
            f"tension serves up to {MOST_TILED_AXES} inputs, not {n_inputs}. Leave it out."
        )
    return float(given)


def _limits(given: Any, n_outputs: int) -> np.ndarray | None:
    if given is None:
        return None
    pairs = np.array(given, object)
    if pairs.shape in ((2,), (1, 2), (n_outputs, 2)) and all(
        end is None or isinstance(end, Real) for end in pairs.flat
    ):
        ends = np.where(np.equal(pairs, np.array(None)), [-np.inf, np.inf], pairs).astype(float)
        ends = np.broadcast_to(ends, (n_outputs, 2)).T.copy()
        if np.all(ends[0] < ends[1]):
            return ends if np.isfinite(ends).any() else None
    raise ValueError(
        f"limits is {given!r}. Give (low, high) with low under high, where either may be None: one "
        "such pair, or one for each output."
    )


def _statistic(name: Any) -> str:
    if not isinstance(name, str):
        raise ValueError(f"statistic is {name!r}. Give one name, such as 'mean', 'max' or 'p95'.")
    if name.strip().lower() == "mean":
        return "mean"
    found = parse_statistics([name])
    if len(found) != 1 or found[0].of_inputs:
        raise ValueError(
            f"statistic is {name!r}, which a surface cannot follow. Give 'mean', 'min', 'max', "
            "'median' or a percentile such as 'p95'."
        )
    return found[0].name

"""Warnings for a map that is plainly wrong for want of a setting."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.models.glimpses import glimpse
from dask_uat.models.protocol import RowFunction
from dask_uat.runtime.warning import warn
from dask_uat.samples import Block, Schema
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.options import Options

#: The cubes that are looked at, and the places on the map. Fewer cubes show no habit.
_N_LOOKS, _FEWEST_CUBES = 2**12, 50
#: Of a large table, about this many are kept while it is fitted.
_KEPT_CUBES = 2**16
#: Against the 99th percentile of the samples: a value under this is as good as zero.
_NEAR_ZERO = 0.01
#: Zero is a floor if this share of the samples lie there, or thrice what an even spread would give.
_AT_FLOOR = 3 * _NEAR_ZERO
#: This share of the map must be negative by so much: little where zero is a floor, and else more.
_WRONG_SHARE, _DEPTHS = 0.01, {True: 0.002, False: 0.05}
#: Directions span nearly a turn, and their neighbours' squared steps shrink to this share once they
#: are taken the short way round. Those of mere noise shrink to a half.
_NEARLY_A_TURN, _SHORT_WAY = 330, 0.25


def looks_at(
    whole: CubeTable | ShardedTable, options: Options
) -> Callable[[Fitted], "Looks"] | None:
    """What sets a map beside the table. It keeps some of the cubes, with the extreme ones."""
    if options.is_part:
        return None
    table = glimpse(whole)
    values, grid = table[options.statistic].reshape(len(table), -1), table.grid
    some = np.arange(0, len(table), len(table) // _KEPT_CUBES | 1)
    some = np.unique(np.r_[some, values.argmin(axis=0), values.argmax(axis=0)])
    values, ids = values[some], table.ids[some]

    def places(rows: np.ndarray) -> np.ndarray:
        return grid.index(ids[rows]) / np.array(grid.q)

    return lambda fitted: Looks(fitted.schema, fitted.bounds, Predictor(fitted), values, places)


@dataclass(frozen=True, eq=False)
class Looks:
    """A map, and the means of some cubes of its samples."""

    schema: Schema
    bounds: np.ndarray
    predict: RowFunction
    #: n × D; and what gives some rows' places, in widths of the map.
    values: np.ndarray
    places: Callable[[np.ndarray], np.ndarray]


def advise(looks: Looks, options: Options) -> None:
    schema = looks.schema
    if options.transform or schema.covariate_names or len(looks.values) < _FEWEST_CUBES:
        return
    for output, values in enumerate(looks.values.T):
        name = repr(schema.output_names[output]) if schema.output_names else "The target"
        if _are_directions(looks, values):
            warn(
                f"{name} seems to be a direction: neighbouring samples jump by nearly 360, and the "
                "map between them points the wrong way. Give transform='angle' (--transform angle "
                "in a command).",
            )
        elif options.limits is None and (share := _negative_share(looks, output, values)):
            other = ", or transform='log' if it spans orders of magnitude" * bool(values.min() > 0)
            warn(
                f"{name} is never negative in the samples, but is on {share:.0%} of the map. Give "
                f"limits=(0, None) (--limits 0: in a command){other}.",
            )
        elif options.limits is not None:
            low, high = options.limits[:, output]
            if (share := np.mean((values < low) | (values > high))) > 0.5:
                warn(
                    f"{name} is outside the limits, {low:g} to {high:g}, at {share:.0%} of the "
                    "samples, so most of the map is at a limit. Check their sign and unit.",
                )


def _negative_share(looks: Looks, output: int, values: np.ndarray) -> float:
    """That of the map, if the values are never negative and it plainly is; else 0."""
    if values.min() < 0:
        return 0.0
    some = values[:: len(values) // _N_LOOKS + 1]
    size = np.quantile(some, 0.99) or values.max()
    has_floor = bool(np.mean(some <= _NEAR_ZERO * size) >= _AT_FLOOR)
    lo, hi = looks.bounds.T
    places = np.random.default_rng(0).uniform(lo, hi, (_N_LOOKS, len(lo)))
    mapped = looks.predict(Block(tuple(places.T)))[:, output]
    is_plain = np.mean(mapped < -_DEPTHS[has_floor] * size) >= _WRONG_SHARE
    return float(np.mean(mapped < 0)) * is_plain


def _are_directions(looks: Looks, values: np.ndarray) -> bool:
    low, high = values.min(), values.max()
    if high - low < _NEARLY_A_TURN or low < -180 or high > (180 if low < 0 else 360):
        return False
    from scipy.spatial import KDTree

    rows = np.random.default_rng(0).choice(len(values), min(len(values), _N_LOOKS), replace=False)
    places = looks.places(rows)
    steps = values[rows] - values[rows][KDTree(places).query(places, [2])[1][:, 0]]
    return bool(np.square((steps + 180) % 360 - 180).sum() < _SHORT_WAY * np.square(steps).sum())

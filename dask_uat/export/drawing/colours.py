"""Colour scales that a few wild values do not wash out, and shading for relief."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

#: The percentiles at which the colours stop, if the values beyond would take much of the scale.
_ROBUST_LIMITS, _LONG_TAIL = (0.5, 99.5), 0.15
#: Amounts that differ by more than this factor get a logarithmic scale.
_WIDE_RANGE = 20
#: Relief is stretched until this percentile of the slopes is 45 degrees, in any units.
_STEEP_PERCENTILE = 95
#: The most of a colour that shadow and light may cover.
_SHADOW, _GLARE = 0.55, 0.35


@dataclass(frozen=True)
class Scale:
    norm: Normalize
    colours: str
    #: For ``colorbar``.
    bar: dict[str, Any]


def value_scale(values: np.ndarray, colours: str = "viridis") -> Scale:
    lo, hi, extend = _limits(values)
    return Scale(Normalize(lo, hi), colours, {"extend": extend})


def difference_scale(values: np.ndarray) -> Scale:
    """White is no change."""
    most = _limits(np.abs(values))[1] or 1.0
    is_low, is_high = bool((values < -most).any()), bool((values > most).any())
    extend = ("neither", "min", "max", "both")[is_low + 2 * is_high]
    return Scale(Normalize(-most, most), "RdBu", {"extend": extend})


def chance_scale(_: np.ndarray) -> Scale:
    return Scale(Normalize(0, 1), "RdYlBu_r", {})


def error_scale(errors: np.ndarray) -> Scale:
    _, most, extend = _limits(errors)
    least = _percentile(errors[errors > 0], _ROBUST_LIMITS[0])
    extend = "max" if extend in ("max", "both") else "neither"
    if 0 < least < most / _WIDE_RANGE:
        return _logarithmic(least, most, "magma", extend=extend)
    return Scale(Normalize(0, most or 1), "magma", {"extend": extend})


def count_scale(counts: np.ndarray) -> Scale:
    known = counts[counts > 0]
    least, most = known.min(initial=np.inf), known.max(initial=1)
    if most > _WIDE_RANGE * least:
        return _logarithmic(least, most, "plasma")
    ticks = MaxNLocator(5, integer=True)
    return Scale(Normalize(0, most), "plasma", {"ticks": ticks, "format": "{x:,.0f}"})


def relief(heights: np.ndarray, aspect: float) -> np.ndarray:
    """Light from the north-west as RGBA, to lay over a (y, x) map of height / width ``aspect``."""
    shade = np.zeros((*heights.shape, 4))
    if min(heights.shape) < 2:
        return shade
    north, east = np.gradient(heights, aspect / heights.shape[0], 1 / heights.shape[1])
    steep = _percentile(np.hypot(east, north), _STEEP_PERCENTILE)
    # The slopes of a constant are rounding errors, and no relief.
    if steep <= 1e-9 * _percentile(np.abs(heights), 100):
        return shade
    east, north = east / steep, north / steep
    # The sun stands 45 degrees high, and level ground is left as it is.
    lit = (1 + (east - north) / np.sqrt(2)) / np.sqrt(1 + east**2 + north**2) - 1
    lit = np.nan_to_num(lit)
    shade[..., :3] = (lit > 0)[..., None]
    shade[..., 3] = np.where(
        lit > 0, _GLARE * lit / (np.sqrt(2) - 1), _SHADOW * np.minimum(-lit, 1)
    )
    return shade


def _limits(values: np.ndarray) -> tuple[float, float, str]:
    """The ends of a scale, and which of them the values pass."""
    known = values[np.isfinite(values)]
    if not known.size:
        return 0, 1, "neither"
    least, lo, hi, most = np.percentile(known, [0, *_ROBUST_LIMITS, 100])
    is_low, is_high = (
        hi > lo and tail > _LONG_TAIL * (hi - lo) for tail in (lo - least, most - hi)
    )
    extend = ("neither", "min", "max", "both")[is_low + 2 * int(is_high)]
    return lo if is_low else least, hi if is_high else most, extend


def _percentile(values: np.ndarray, share: float) -> float:
    known = values[np.isfinite(values)]
    return float(np.percentile(known, share)) if known.size else 0.0


def _logarithmic(least: float, most: float, colours: str, **bar: Any) -> Scale:
    ticks = LogLocator(subs=(1, 3) if most < 1e4 * least else (1,))
    plain = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")
    return Scale(LogNorm(least, most), colours, {"ticks": ticks, "format": plain, **bar})

"""The first stage of the embedding: each channel looks one input up in a learnt table.

A number's table is a *warp*, a rising broken line through its knots, whose steps are learnt as
logarithms. A class has several channels, whose entries are free.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from dask_uat.runtime.jit import kernel

#: No piece of a warp starts longer than this many typical ones, which tames tails and outliers.
_LONGEST_PIECE = 4
#: The strongest pull on a kink, and the change of slope that feels it. It is a little less than
#: the step that Adam takes on noise alone, which would otherwise roughen every slope.
_IRONING, _SMALL_KINK = float32(0.15), float32(0.07)
_MOST_CLASS_CHANNELS = 8
#: Rows from which a class learns at half the full rate.
_HALF_RATE_ROWS = 50


class Channels(NamedTuple):
    """The tables lie end to end, the warps first, with one spare entry after them."""

    #: For each channel, its column of places; and where its table starts, and the last one ends.
    sources: np.ndarray
    starts: np.ndarray
    n_warps: int
    #: For each entry of a warp, the rise to it before any learning. For a class, its rate.
    bases: np.ndarray
    #: The share of the rows that lean on each entry.
    shares: np.ndarray


def layout(n_entries: Sequence[int], n_warps: int) -> tuple[np.ndarray, np.ndarray]:
    """``sources`` and ``starts``, for columns of places with these numbers of knots or classes."""
    copies = [1] * n_warps + [min(n - 1, _MOST_CLASS_CHANNELS) or 1 for n in n_entries[n_warps:]]
    sources = np.repeat(np.arange(len(copies), dtype=int32), copies)
    return sources, np.cumsum([0, *np.take(n_entries, sources)], dtype=int32)


def channels_for(
    knots: Sequence[np.ndarray], n_classes: Sequence[int], places: np.ndarray
) -> Channels:
    """Channels that start with the mean 0 and the spread 1 on these rows, or else at 0."""
    sources, starts = layout([*map(len, knots), *n_classes], len(knots))
    bases, shares = np.zeros((2, starts[-1] + 1), float32)
    channels = Channels(sources, starts, len(knots), bases, shares)
    add_to_entries(channels, places, np.ones((len(places), len(sources)), float32), shares)
    bases[:] = shares / (shares + _HALF_RATE_ROWS)
    shares /= len(places)
    for values, start, stop in zip(knots, starts, starts[1:], strict=False):
        share, rises = shares[start:stop], np.diff(values / 2)
        rises = np.minimum(rises / np.median(rises), _LONGEST_PIECE) if len(rises) else rises
        heights = np.cumsum(np.r_[0, rises])
        spread = np.sqrt(share @ (heights - share @ heights) ** 2)
        # A rare value would otherwise lie hundreds of spreads out.
        bases[start:stop] = np.r_[0, rises] / max(spread, heights[-1] / 8, 1e-30)
    return channels


@kernel
def tabulate(channels: Channels, learnt: np.ndarray, table: np.ndarray) -> None:
    """The entries that follow from what is learnt. Each channel has the mean 0."""
    for channel in range(len(channels.sources)):
        height = mean = float32(0)
        entries = range(channels.starts[channel], channels.starts[channel + 1])
        for entry in entries:
            if channel < channels.n_warps:
                height += channels.bases[entry] * np.exp(learnt[entry])
            else:
                height = channels.bases[entry] * learnt[entry]
            table[entry] = height
            mean += channels.shares[entry] * height
        for entry in entries:
            table[entry] -= mean


@kernel
def to_learnt(
    channels: Channels, learnt: np.ndarray, prior: float32, gradients: np.ndarray
) -> None:
    """Turn the entries' gradients into those of what is learnt, and add a pull towards evenness."""
    for channel in range(len(channels.sources)):
        first, stop = channels.starts[channel], channels.starts[channel + 1]
        total = level = above = float32(0)
        for entry in range(first, stop):
            total += gradients[entry]
            level += learnt[entry] / (stop - first)
        for entry in range(stop - 1, first - 1, -1):
            own = gradients[entry] - channels.shares[entry] * total
            above += own
            of_base = above * np.exp(learnt[entry]) if channel < channels.n_warps else own
            gradients[entry] = of_base * channels.bases[entry] + prior * (learnt[entry] - level)


@kernel
def add_smoothing(channels: Channels, learnt: np.ndarray, step: np.ndarray) -> None:
    """Add to a step what irons small kinks out of the warps. A jump is hardly pulled at."""
    for channel in range(channels.n_warps):
        for entry in range(channels.starts[channel] + 2, channels.starts[channel + 1]):
            kink = (learnt[entry] - learnt[entry - 1]) / _SMALL_KINK
            pull = _IRONING * (kink + kink) / (float32(1) + kink * kink)
            step[entry] += pull
            step[entry - 1] -= pull


@kernel
def look_up(channels: Channels, table: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """Each channel's value, between the entries on either side of its place; and then a 1."""
    sources, starts = channels.sources, channels.starts
    for row in range(len(places)):
        for channel in range(len(sources)):
            place = places[row, np.uint32(sources[channel])]
            entry = np.uint32(starts[channel] + int32(place))
            low = table[entry]
            out[row, channel] = low + (place - np.floor(place)) * (table[entry + 1] - low)
        out[row, len(sources)] = 1


@kernel
def add_to_entries(
    channels: Channels, places: np.ndarray, gradients: np.ndarray, out: np.ndarray
) -> None:
    """The transpose of ``look_up``: from the channels' gradients to the entries'."""
    sources, starts = channels.sources, channels.starts
    for row in range(len(places)):
        for channel in range(len(sources)):
            place = places[row, np.uint32(sources[channel])]
            entry = np.uint32(starts[channel] + int32(place))
            upper = (place - np.floor(place)) * gradients[row, channel]
            out[entry] += gradients[row, channel] - upper
            out[entry + 1] += upper

"""Notice values that stand for "missing" in a source that does not say so."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from dask_uat.cubes.binning.row_status import USABLE
from dask_uat.samples import Schema

#: A column seldom has more markers than this on one side of its data.
_MOST_PER_SIDE = 4
#: A marker is apart if its distance from the other values is this share of their range (or more,
#: if it is so rare that it may be a true extreme)...
_LEAST_GAP = 0.05
#: ...and this many of their mean steps, which matters where they are few.
_LEAST_STEPS = 20
#: It is plainly apart beyond this many times the span that as many of the other rows take up. The
#: last of some evenly spaced levels, such as 0, 333, 666 and 999, is at most 2 such spans away.
_LEAST_SPANS = 3
_HUGE = 1e15


@dataclass(frozen=True)
class Markers:
    """What some rows show. Columns are numbered: inputs, outputs, the weight, covariates."""

    #: For each column, the least and the greatest value that is no suspect.
    ranges: np.ndarray
    #: How many usable rows have each (column, value) that is customary as a marker.
    suspects: dict[tuple[int, float], int]

    @classmethod
    def blank(cls, n_columns: int) -> "Markers":
        return cls(np.tile([np.inf, -np.inf], (n_columns, 1)), {})

    def watch(
        self, column: int, values: np.ndarray, ends: tuple[float, float], status: np.ndarray
    ) -> None:
        """Take in a block of a column, whose ends are known. It is read only if one is suspect."""
        lo, hi = ends
        if is_customary(lo) or is_customary(hi) or math.isinf(hi - lo):
            values = values[status == USABLE]
            for _ in range(2 * _MOST_PER_SIDE):
                lo, hi = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
                suspect = lo if is_customary(lo) else hi
                if not is_customary(suspect):
                    break
                others, key = values[values != suspect], (column, suspect)
                self.suspects[key] = self.suspects.get(key, 0) + len(values) - len(others)
                values = others
        least, greatest = self.ranges[column].tolist()
        self.ranges[column] = min(least, lo), max(greatest, hi)

    @classmethod
    def merge(cls, parts: Sequence["Markers | None"]) -> "Markers | None":
        known = [part for part in parts if part is not None]
        if not known:
            return None
        # A checkpoint's parts may have watched fewer columns.
        ranges = np.tile([np.inf, -np.inf], (len(known), max(len(p.ranges) for p in known), 1))
        for own, part in zip(ranges, known, strict=True):
            own[: len(part.ranges)] = part.ranges
        suspects: dict[tuple[int, float], int] = {}
        for part in known:
            for key, count in part.suspects.items():
                suspects[key] = suspects.get(key, 0) + count
        return cls(np.column_stack([ranges[..., 0].min(0), ranges[..., 1].max(0)]), suspects)

    def apart(self, n_rows: int, *, plainly: bool = False) -> list[tuple[int, float]]:
        """The suspects that lie apart from the rest of their column, or so ``plainly`` apart that
        a model leaves them out."""
        found = []
        for column, value in sorted(self.suspects):
            lo, hi = self._data_range(column, n_rows, plainly)
            if lo <= hi and not lo <= value <= hi:
                found.append((column, value))
        return found

    def described(self, suspect: tuple[int, float], schema: Schema, n_rows: int) -> str:
        column, value = suspect
        names = [f"input {label!r}" for label in schema.input_labels]
        names += [*(f"target {label!r}" for label in schema.output_labels), "weight"]
        names += [f"covariate {name!r}" for name in schema.covariate_names]
        lo, hi = self._data_range(column, n_rows, plainly=False)
        return (
            f"The {names[column]} is {_spelled(value)} in {self.suspects[suspect]:,} of "
            f"{n_rows:,} rows, and else from {lo:g} to {hi:g}."
        )

    def warnings(self, schema: Schema, n_rows: int) -> Iterator[tuple[tuple[int, float], str]]:
        """A message for each suspect that lies apart from the rest of its column."""
        for suspect in self.apart(n_rows):
            message = (
                f"{self.described(suspect, schema, n_rows)} That looks like a marker for a missing "
                f"value, but it is used as a number. If it is one, {nodata_advice(suspect[1])}"
            )
            yield suspect, message

    def _data_range(self, column: int, n_rows: int, plainly: bool) -> tuple[float, float]:
        """A column's range, grown outward over the suspects that do not lie apart from it."""
        lo, hi = self.ranges[column].tolist()
        own = [(value, count) for (at, value), count in self.suspects.items() if at == column]
        for value, count in sorted(own, key=lambda each: max(lo - each[0], each[0] - hi)):
            n_others = max(1, n_rows - count)
            share = min(1.0, max(_LEAST_GAP, 1 / count, _LEAST_STEPS / n_others))
            if plainly:
                share = max(share, _LEAST_SPANS * count / n_others)
            # A column of only 0 and 65535 is as likely to be a mask.
            is_flag = plainly and lo == hi and 0 < value < _HUGE
            # The next whole number is never apart.
            if lo <= hi and (is_flag or max(lo - value, value - hi) <= max(share * (hi - lo), 1)):
                lo, hi = min(lo, value), max(hi, value)
        return lo, hi

    def to_arrays(self) -> dict[str, np.ndarray]:
        suspects = np.array([(*key, count) for key, count in self.suspects.items()], float)
        return {"ranges": self.ranges, "suspects": suspects.reshape(-1, 3)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Markers | None":
        if "suspects" not in arrays:
            return None
        suspects = {(int(c), value): int(n) for c, value, n in arrays["suspects"].tolist()}
        return cls(arrays["ranges"], suspects)


def nodata_advice(value: float) -> str:
    text = _spelled(value)
    advice = f"give nodata={text} to open_samples (--nodata in a command), or put NaN in its place."
    if float(text) != value:
        advice += f" If that column is float64 or text, give nodata={value!r}."
    return advice


def is_customary(value: float) -> bool:
    # Huge markers are often printed with fewer digits than they have.
    return value in _customary() or (_HUGE < abs(value) < math.inf and _rounded(value) in _huge())


@cache
def _customary() -> frozenset[float]:
    nines = [10.0**digits - tail for digits in range(2, 11) for tail in (1, 0.1, 0.01, 0.001)]
    # A source with several kinds of missing value counts down from one, or repeats other digits.
    kinds = [10**digits - less for digits in range(4, 8) for less in (2, 3)]
    kinds += [int(digit * length) for digit in "678" for length in range(4, 8)]
    scaled = [n * 10**power for n in (999, 9999) for power in range(1, 7)]
    limits = [2**bits - less for bits in (15, 16, 31, 32) for less in (0, 1, 2)]
    # Those that are written with either sign, and those that are seldom real only when negative.
    either = [*(n for n in nines if n >= 999), *kinds, *limits, *(10**n for n in range(9, 16))]
    negative = [99, 99.9, 99.99, 999.25, 998, 888, 777, 666, *scaled]
    values = np.array([*either, *np.negative(either), *np.negative(negative)], float)
    return frozenset(np.concatenate([values, values.astype(np.float32)]).tolist())


@cache
def _huge() -> frozenset[str]:
    # NetCDF's, Surfer's and GRIB's defaults, and the ends of int64, float32 and float64.
    named = [9.96921e36, 1.70141e38, 9.999e20, 9.99e33, 9.22337e18, 3.4e38, 3.40282e38, 1.79769e308]
    powers = [*range(16, 39), 99, 100, 300, 308]
    round_ones = [digit * 10.0**power for power in powers for digit in (1, 2, 5, 9, 9.9, 9.99)]
    return frozenset(map(_rounded, [*named, *round_ones]))


def _rounded(value: float) -> str:
    return f"{abs(value):.3e}"


def _spelled(value: float) -> str:
    """The shortest text that ``nodata`` would match, in the narrowest type that holds it."""
    if abs(value) < _HUGE and value.is_integer():
        return str(int(value))
    is_narrow = abs(value) < 3.4028236e38 and float(np.float32(value)) == value
    return str(np.float32(value) if is_narrow else value)

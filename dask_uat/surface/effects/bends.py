"""How a numeric covariate's effect departs from a straight line.

Each *bend* is a column whose slope rises from 0 to 1 across one piece of the covariate's range, so
their sum is a quadratic spline. The pieces lie between quantiles, and share one prior variance.
Each tail has abrupt bends of its own, which keep a few extreme values from setting the slope.
"""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.surface import tuning

#: Many covariates get fewer pieces each, so that the design stays within memory.
_MOST_PIECES = 200


@dataclass(frozen=True, eq=False)
class Bends:
    #: For each bend: its covariate's position among the numbers.
    owners: np.ndarray
    #: Where it starts, its width, and which way it runs.
    starts: np.ndarray
    widths: np.ndarray
    ways: np.ndarray
    #: Its mean slope and mean at the samples. Both are taken out, so the straight term keeps them.
    slopes: np.ndarray
    means: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Bends":
        """Those that the n × p numbers could show. The abrupt ones of each come first."""
        n_pieces = min(tuning.BEND_PIECES, _MOST_PIECES // max(numbers.shape[1], 1))
        rows = [(at, *each) for at, own in enumerate(numbers.T) for each in _shapes(own, n_pieces)]
        bends = cls.from_array(np.pad(np.reshape(rows, (-1, 4)), [(0, 0), (0, 2)]))
        bends = replace(bends, slopes=bends.slopes_at(numbers).mean(axis=0))
        return replace(bends, means=bends.at(numbers).mean(axis=0))

    @classmethod
    def from_array(cls, table: np.ndarray) -> "Bends":
        return cls(table[:, 0].astype(int), *table[:, 1:].T)

    def to_array(self) -> np.ndarray:
        return np.column_stack(list(vars(self).values()))

    def __len__(self) -> int:
        return len(self.owners)

    def at(self, numbers: np.ndarray) -> np.ndarray:
        """n × bends."""
        own = numbers[:, self.owners]
        past, rise = self._past(own)
        integral = np.maximum(past - self.widths, 0.0) + np.square(rise) * self.widths / 2
        return integral - self.slopes * own - self.means

    def slopes_at(self, numbers: np.ndarray) -> np.ndarray:
        return self.ways * self._past(numbers[:, self.owners])[1] - self.slopes

    def blocks(self) -> list[np.ndarray]:
        """The bends that share each prior variance."""
        is_abrupt = self.widths == 0
        smooth = [np.flatnonzero((self.owners == at) & ~is_abrupt) for at in np.unique(self.owners)]
        return [*np.flatnonzero(is_abrupt)[:, None], *filter(len, smooth)]

    def _past(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each number is past a bend's start, and how much of its slope has risen."""
        past = self.ways * (own - self.starts)
        rise = np.divide(past, self.widths, out=np.sign(past), where=self.widths > 0)
        return past, rise.clip(0, 1)


def _shapes(values: np.ndarray, n_pieces: int) -> list[tuple[float, float, float]]:
    """The start, width and way of each of one covariate's bends."""
    distinct = np.unique(values)
    if len(distinct) < 3:
        return []
    shares = np.linspace(tuning.TAIL, 1 - tuning.TAIL, max(n_pieces, 1) + 1)
    knots, shapes = np.unique(np.quantile(values, shares, method="nearest")), []
    for way, end in ((1, knots[-1]), (-1, knots[0])):
        tail = np.sort(way * distinct[way * distinct >= way * end])
        # Values over a range farther out may be blunders, so the gap before them is bridged.
        n_near = np.searchsorted(tail, tail[0] + np.ptp(knots), side="right")
        ranks = sorted({0, n_near - 1, n_near} - {len(tail) - 1, len(tail)}, reverse=True)
        shapes += [(way * tail[rank], 0.0, way) for rank in ranks]
    pieces = zip(knots, np.diff(knots), strict=False)
    return shapes + [(start, width, 1) for start, width in pieces if n_pieces]


def chosen_priors(
    precision: np.ndarray, pull: np.ndarray, priors: np.ndarray, blocks: list[np.ndarray]
) -> np.ndarray:
    """Each block's likeliest prior variance in turn, or 0 unless it plainly has one.

    The data give all the terms this ``precision``, and that times their estimates is ``pull``.
    """
    priors = priors.copy()
    for block in blocks:
        priors[block] = 0.0
        others = np.flatnonzero(priors)
        cross = precision[np.ix_(others, block)]
        system = precision[np.ix_(others, others)] + np.diag(1 / priors[others])
        explained = np.linalg.solve(system, cross)
        sizes, axes = np.linalg.eigh(precision[np.ix_(block, block)] - cross.T @ explained)
        if sizes[-1] > 0:
            squares = np.square((pull[block] - pull[others] @ explained) @ axes)
            tried = 2.0 ** np.arange(-1, 60, 0.5)[:, None] / sizes[-1]
            growth = 1 + tried * sizes.clip(0)
            gains = (tried * squares / growth - np.log(growth)).sum(axis=1) / 2
            priors[block] = tried[np.argmax(gains)] * (gains.max() > tuning.EVIDENCE)
    return priors

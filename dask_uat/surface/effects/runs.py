"""Runs of bad samples. They agree with each other, so only the groups that cross them can tell."""

from dataclasses import dataclass

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.effects.factors import MEDIAN_SIZE
from dask_uat.surface.effects.innovations import FEWEST_ROWS, Kriger
from dask_uat.surface.effects.neighbours import nearest, packed
from dask_uat.surface.effects.points import Points

#: A run is followed on about this many rows of the other groups, which are in random order;
#: and of those, on the ones in its group's box and so many round that.
_OTHER_ROWS, _NEAR_ROWS = 2**17, 2**12


def bad_runs(
    kriger: Kriger,
    points: Points,
    values: np.ndarray,
    neighbours: np.ndarray,
    is_out: np.ndarray,
    least_error: float,
) -> np.ndarray:
    """Which rows lie in a run that two other groups cross, and contradict in the same way.

    Rows that are out already bear no witness. A copy in another group is the same sample.
    """
    groups, found = points.labels[:, -1], np.zeros(len(points), bool)
    places = kriger.layout.places(points.inputs, points.keys, kriger.anisotropy)
    originals = _originals(places, values, groups, neighbours)
    is_own = (originals == np.arange(len(points))) & (groups >= 0)
    is_witness = is_own & ~is_out
    is_other = is_witness[neighbours] & (groups[neighbours] != groups[:, None])
    crossing = np.flatnonzero(is_own & is_other[:, : tuning.SUPPORTERS].any(axis=1))
    if not len(crossing):
        return found
    others = packed(neighbours[crossing], is_other[crossing], tuning.CONDITIONING_ROWS)
    kriged = kriger.held_out(points, values, crossing, others)
    sizes = np.abs(kriged.errors) / np.sqrt(kriged.variance * kriged.scale)
    usual = max(float(np.median(sizes)) / MEDIAN_SIZE, 1.0)
    is_far = (sizes > tuning.FAR * usual) & (np.abs(kriged.errors) > least_error)
    witnesses = np.full(len(points), -1)
    witnesses[crossing[is_far]] = others[is_far, 0]
    doubted = _with_two(groups[crossing[is_far]], groups[others[is_far, 0]])
    is_witness[_OTHER_ROWS:] = False
    is_witness[others[is_far, 0]] = True
    search = _Search(kriger, points, values, places, witnesses, np.flatnonzero(is_witness), usual)
    by_group = np.flatnonzero(is_own)[np.argsort(groups[is_own], kind="stable")]
    for start, stop in np.searchsorted(groups[by_group], doubted[:, None] + [0, 1]).tolist():
        if stop - start >= FEWEST_ROWS:
            found[search.runs_in(by_group[start:stop])] = True
    return found[originals]


def _originals(
    places: np.ndarray, values: np.ndarray, groups: np.ndarray, neighbours: np.ndarray
) -> np.ndarray:
    """For each row, the one that it copies in the first group that has it, or else itself.

    Archives hold some cruises twice, with their positions rounded in different ways.
    """
    found = np.arange(len(places))
    reach = tuning.TAIL * np.linalg.norm(places[neighbours[:, -1]] - places, axis=1)
    rows = np.flatnonzero(np.linalg.norm(places[neighbours[:, 0]] - places, axis=1) < reach)
    others = neighbours[rows]
    steps = np.abs(values[others] - values[rows, None])
    is_copy = np.linalg.norm(places[others] - places[rows, None], axis=2) < reach[rows, None]
    is_copy &= steps <= np.median(steps, axis=1, keepdims=True)
    ranks = np.where(is_copy, groups[others], np.inf)
    is_later = ranks.min(axis=1, initial=np.inf) < groups[rows]
    found[rows[is_later]] = others[is_later, ranks[is_later].argmin(axis=1)]
    return found


@dataclass(frozen=True, eq=False)
class _Search:
    kriger: Kriger
    points: Points
    values: np.ndarray
    places: np.ndarray
    #: For each row: another group's sample that crosses and contradicts it, or −1.
    witnesses: np.ndarray
    #: The rows that predict a group; and the usual standardised error where groups cross.
    others: np.ndarray
    usual: float

    def runs_in(self, rows: np.ndarray) -> np.ndarray:
        """Of one group's rows, those that are side by side and off in one way."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        errors, sizes = self._against_others(rows)
        ways, links = np.sign(errors) * (sizes > 1), nearest(self.places[rows], tuning.SUPPORTERS)
        starts, ranks = np.nonzero((ways[links] == ways[:, None]) & (ways[:, None] != 0))
        graph = coo_array((np.ones(len(starts)), (starts, links[starts, ranks])), (len(rows),) * 2)
        runs, theirs = connected_components(graph, directed=False)[1], self.witnesses[rows]
        # The witness itself must be as far off as the others together are.
        is_proof = (theirs >= 0) & (sizes > tuning.FAR * self.usual)
        is_proof &= (self.values[rows] - self.values[theirs]) * ways > np.abs(errors) / 2
        is_bad = np.zeros(len(rows), bool)
        for run in _with_two(runs[is_proof], self.points.labels[theirs[is_proof], -1]):
            proven = np.median(np.abs(errors[is_proof & (runs == run)]))
            is_bad |= (runs == run) & (np.abs(errors) > proven / 2)
        return rows[is_bad]

    def _against_others(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their errors, and those in standard errors, which are wide where the others disagree."""
        from scipy.spatial import KDTree

        groups, own = self.points.labels[:, -1], self.places[rows]
        others = self.others[groups[self.others] != groups[rows[0]]]
        if len(others) > _NEAR_ROWS:
            places = self.places[others]
            beyond = np.square(places - places.clip(own.min(axis=0), own.max(axis=0))).sum(axis=1)
            n_near = min(_NEAR_ROWS + int(np.sum(beyond == 0)), len(others) - 1)
            others = others[np.argpartition(beyond, n_near)[:n_near]]
        tree = KDTree(self.places[others], balanced_tree=False, compact_nodes=False)
        ranks = np.arange(1, min(tuning.CONDITIONING_ROWS, len(others)) + 1)
        kriged = self.kriger.held_out(
            self.points, self.values, rows, others[tree.query(own, ranks)[1]]
        )
        return kriged.errors, np.abs(kriged.errors) / np.sqrt(kriged.variance * kriged.scale)


def _with_two(owners: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The owners that have two different groups."""
    distinct, counts = np.unique(np.unique([owners, groups], axis=1)[0], return_counts=True)
    return distinct[counts > 1]

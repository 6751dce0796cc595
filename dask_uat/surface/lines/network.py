"""Lines as a network: mended, cut where they meet, joined into chains, and given knots.

A *stretch* runs from one junction to the next. A *chain* goes on through each junction as straight
as it can, so the network does not depend on how its lines were split or which way they were drawn.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from dask_uat.surface.lines.paths import Paths, simple_parts
from dask_uat.surface.lines.plane import RIM, Plane
from dask_uat.surface.lines.segments import Segments

#: From n × 2 points to a length at each.
Lengths = Callable[[np.ndarray], np.ndarray]

MOST_MEETINGS = 50_000
#: The knots are spread out if they would be more than this, which bounds the regression's work.
_MOST_KNOTS = 2**12
#: In widths of the map.
_ROUNDING = 1e-9
#: The samples' spacing is looked up at no more than this many places, nor more closely than that.
_N_PROBES, _CLOSEST_PROBES = 2**15, 2.0**-10


@dataclass(frozen=True, eq=False)
class Stretch:
    vertices: np.ndarray
    #: The junction at each end, or −1 on the rim.
    nodes: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Network:
    """Knots run along each chain in turn, and there are two where it passes a junction."""

    segments: Segments
    #: For each knot: its chain, and whether that is a fault.
    chains: np.ndarray
    is_fault: np.ndarray
    #: The way to the next knot of its stretch, or 0 at the last.
    lengths: np.ndarray
    #: The junction or free end that it lies at, or −1.
    nodes: np.ndarray

    @classmethod
    def of(
        cls,
        faults: np.ndarray,
        breaklines: np.ndarray,
        plane: Plane,
        spacing: Lengths,
        slip: Lengths,
    ) -> "Network":
        """Knots are ``spacing`` apart. An end that misses by less than ``slip`` is mended."""
        of_faults = _chains(_mended(faults, plane, slip), plane)
        chains = of_faults + _chains(_mended(breaklines, plane, slip), plane)
        stretches = [each for chain in chains for each in chain]
        owners = np.arange(len(chains)).repeat(list(map(len, chains)))
        fewest = np.where(np.bincount(owners)[owners] > 1, 1, 2)
        ends, knots, shares, lengths, nodes, n_knots = [], [], [], [], [], 0
        for each, places, gaps in _with_knots(stretches, fewest, spacing):
            along = _along(each.vertices)
            cuts = np.union1d(along, places)
            points = np.column_stack([np.interp(cuts, along, own) for own in each.vertices.T])
            before = np.searchsorted(places, cuts[:-1], side="right") - 1
            past = np.column_stack([cuts[:-1], cuts[1:]]) - places[before, None]
            rows = np.flatnonzero(np.hypot(*np.diff(points, axis=0).T) > _ROUNDING**1.5)
            ends.append(np.hstack([points[:-1], points[1:]])[rows])
            knots.append(n_knots + before[rows])
            shares.append((past / np.diff(places)[before, None])[rows])
            lengths.append(np.append(gaps, 0.0))
            nodes.append(np.r_[each.nodes[0], np.full(len(places) - 2, -1), each.nodes[1]])
            n_knots += len(places)
        table = np.vstack(ends), np.concatenate(knots), np.vstack(shares)
        segments = Segments(*table, np.zeros(len(table[0])), n_knots, plane.shifts(plane.is_round))
        owners = owners.repeat(list(map(len, nodes)))
        is_fault = owners < len(of_faults)
        at_nodes = np.where(is_fault, np.concatenate(nodes), -1)
        return cls(segments, owners, is_fault, np.concatenate(lengths), at_nodes)


def check_meetings(lines: np.ndarray, name: str) -> None:
    import shapely

    tree, count = shapely.STRtree(lines), 0
    for start in range(0, len(lines), 64):
        own, others = tree.query(lines[start : start + 64], "intersects")
        if (count := count + int(np.sum(own + start < others))) > MOST_MEETINGS:
            raise ValueError(
                f"Over {count:,} pairs of {name} meet, but the limit is {MOST_MEETINGS:,}. Keep "
                "those that matter, or fit the map in sheets with bounds."
            )


def _noded(lines: np.ndarray) -> np.ndarray:
    """Stretches, with what was drawn twice kept once."""
    import shapely

    return _merged(simple_parts(shapely.union_all(shapely.force_2d(lines)), 1)[0])


def _merged(lines: np.ndarray) -> np.ndarray:
    import shapely

    merged = shapely.line_merge(shapely.multilinestrings(lines))
    return simple_parts(shapely.normalize(merged), 1)[0]


def _tips(lines: np.ndarray, plane: Plane) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each line's start and then its end: the place, the way out of the line, and the node."""
    paths = Paths.of(lines)
    firsts = np.searchsorted(paths.owners, np.arange(len(lines)))
    rows = np.column_stack([firsts, np.append(firsts[1:], len(paths.owners)) - 1])
    places = paths.vertices[rows.ravel(), :2]
    ways = places - paths.vertices[(rows + np.array([1, -1])).ravel(), :2]
    is_on_rim = np.abs(places) >= plane.reach - _ROUNDING
    # The two sides of a seam are one place.
    keys = np.where(is_on_rim & plane.is_round, plane.reach, places)
    nodes = np.unique(np.rint(keys / _ROUNDING) @ [1, 1j], return_inverse=True)[1]
    nodes[(is_on_rim & ~plane.is_round).any(axis=1)] = -1
    return places, ways / np.hypot(*ways.T).clip(1e-300)[:, None], nodes


def _are_free(nodes: np.ndarray) -> np.ndarray:
    return (np.bincount(nodes + 1)[nodes + 1] == 1) & (nodes >= 0)


def _mended(lines: np.ndarray, plane: Plane, slips: Lengths) -> np.ndarray:
    """A layer stops at a free end, so an end that is not meant to be free must not seem so.

    One that all but reaches another line is joined to it, and one at the map's edge leaves the map.
    """
    import shapely

    if not len(lines):
        return lines
    lines = _trimmed(_noded(lines), plane, slips)
    places, ways, nodes = _tips(lines, plane)
    tips, tree, more = np.flatnonzero(_are_free(nodes)), shapely.STRtree(lines), []
    for tip, slip in zip(tips.tolist(), slips(places[tips]), strict=True):
        place, way = places[tip], ways[tip]
        beyond = np.where(plane.is_round, -np.inf, np.abs(place) - plane.halves)
        if beyond.max() > -slip:
            out = np.sign(place) * (np.arange(2) == np.argmax(beyond))
            # Straight on to the rim, unless it runs along the edge.
            more.append([place, place + 4 * RIM * (way if way @ out > 0.5 else out)])
            continue
        point = shapely.Point(place)
        near = [lines[n] for n in tree.query(point, "dwithin", slip) if n != tip // 2]
        if lines[tip // 2].length > 4 * slip > 4 * np.hypot(*(places[tip ^ 1] - place)):
            near.append(shapely.Point(places[tip ^ 1]))
        if near:
            meeting = np.array(
                shapely.shortest_line(point, min(near, key=point.distance)).coords[1]
            )
            step = meeting - place
            way = step / np.hypot(*step) if np.hypot(*step) > _ROUNDING else way
            more.append([place, meeting, meeting + 1e3 * _ROUNDING * way])
    if not more:
        return lines
    rim = shapely.box(*-plane.reach, *plane.reach)
    added = simple_parts(shapely.intersection(list(map(shapely.LineString, more)), rim), 1)[0]
    return _trimmed(_noded(np.append(lines, added)), plane, slips)


def _trimmed(lines: np.ndarray, plane: Plane, slips: Lengths) -> np.ndarray:
    """Without the ends that just overshoot a junction."""
    import shapely

    places, _, nodes = _tips(lines, plane)
    is_spur = (_are_free(nodes).reshape(-1, 2).sum(axis=1) == 1) & (nodes[::2] >= 0)
    is_spur &= (nodes[1::2] >= 0) & (shapely.length(lines) < slips(places[::2]))
    return _merged(lines[~is_spur]) if 0 < is_spur.sum() < len(lines) else lines


def _chains(lines: np.ndarray, plane: Plane) -> list[list[Stretch]]:
    """If crossings are too many for knots of their own, throws just add up there."""
    if not len(lines):
        return []
    places, ways, numbers = _tips(lines, plane)
    paths, nodes, spots = Paths.of(lines), numbers.tolist(), places.tolist()
    each = np.split(paths.vertices[:, :2], np.flatnonzero(np.diff(paths.owners)) + 1)
    at_nodes, partners = defaultdict(list), dict[int, int]()
    for tip in np.flatnonzero(numbers >= 0).tolist():
        at_nodes[nodes[tip]].append(tip)
    headings = (ways @ [1, 1j]).tolist()
    for tips in at_nodes.values():
        pairs = combinations(tips, 2)
        for a, b in sorted(pairs, key=lambda pair: abs(headings[pair[0]] + headings[pair[1]])):
            if a not in partners and b not in partners:
                partners[a], partners[b] = b, a
    crossings = {node for node, tips in at_nodes.items() if len(tips) == 4}
    passed = crossings if 4 * len(crossings) > _MOST_KNOTS else set()
    chains, is_used = [], [False] * len(lines)
    for first in sorted(range(len(places)), key=partners.__contains__):
        runs, tip = list[list[int]](), first
        while tip >= 0 and not is_used[tip // 2]:
            is_used[tip // 2] = True
            if not (runs and nodes[tip] in passed and spots[runs[-1][-1] ^ 1] == spots[tip]):
                runs.append([])
            runs[-1].append(tip)
            tip = partners.get(tip ^ 1, -1)
        chains.append([Stretch(_joined(each, r), (nodes[r[0]], nodes[r[-1] ^ 1])) for r in runs])
    return list(filter(None, chains))


def _joined(vertices: list[np.ndarray], tips: list[int]) -> np.ndarray:
    """Those of the lines that are entered at these tips, in turn."""
    first, *others = (vertices[tip // 2][:: -1 if tip % 2 else 1] for tip in tips)
    return np.vstack([first, *(each[1:] for each in others)])


def _along(vertices: np.ndarray) -> np.ndarray:
    return np.append(0.0, np.cumsum(np.hypot(*np.diff(vertices, axis=0).T)))


def _with_knots(
    stretches: list[Stretch], fewest: np.ndarray, spacing: Lengths
) -> Iterator[tuple[Stretch, Any, Any]]:
    """With its knots' distances along it, as close as the samples are; and the gaps between them.

    A gap counts as no less than a quarter of the samples' spacing, for which nothing is known.
    """
    alongs = [_along(each.vertices) for each in stretches]
    step = max(sum(each[-1] for each in alongs) / _N_PROBES, _CLOSEST_PROBES)
    probes = [np.linspace(0, each[-1], int(each[-1] / step) + 2) for each in alongs]
    points = [
        np.column_stack([np.interp(own, along, column) for column in each.vertices.T])
        for each, along, own in zip(stretches, alongs, probes, strict=True)
    ]
    gaps = np.split(spacing(np.vstack(points)), np.cumsum(list(map(len, probes)))[:-1])
    counts = [
        np.append(0.0, np.cumsum(np.diff(own) * 2 / (gap[1:] + gap[:-1])))
        for own, gap in zip(probes, gaps, strict=True)
    ]
    thinning = max(sum(each[-1] for each in counts) / _MOST_KNOTS, 1.0)
    for each, own, gap, count, least in zip(stretches, probes, gaps, counts, fewest, strict=True):
        n_gaps = max(round(count[-1] / thinning), least)
        places = np.interp(np.linspace(0, count[-1], n_gaps + 1), count, own)
        yield each, places, np.maximum(np.diff(places), thinning * gap.min() / 4)

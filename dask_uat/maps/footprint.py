"""Where the samples were on a map: the usual gap between them, and their outline."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.regions import distinct_ids

#: Doubling the side of boxes leaves a quarter as many where samples fill them, and half as many
#: where samples lie along lines. Lines leave this share when a box is as much of the gap wide.
_FILLED_SHARE = 0.7
#: An outline is traced on at most so many pixels a side, and at least the second.
_MOST_PIXELS, _FEWEST_PIXELS = 2048, 512
_PIXELS_PER_GAP = 16
#: Along a side, of the boxes between which spacings are measured.
_MOST_BOXES = 512
#: The distance to this neighbour is a sample's spacing. That of the sparser samples is the one
#: that this share of the area has at most, with a few strays left aside.
_NEIGHBOUR, _AREA_SHARE, _STRAYS = 4, 0.8, 10
#: The radius of the disc that finds the bays, in those spacings. A smaller one would fall into the
#: chance gaps between random samples.
_DISC_RADIUS = 2.5


def usual_gap(points: np.ndarray, finest: float) -> float:
    """How far apart the lines or samples are, by box counting from boxes of the side ``finest``.

    The n × 2 points have one unit. The result is 0 if they never fill an area, as on one line.
    """
    boxes, side, share = _boxes(points, finest), finest, 0.0
    while len(boxes) > 1:
        wider, earlier = _distinct(boxes >> 1), share
        share = len(boxes) / (4 * len(wider))
        if share >= _FILLED_SHARE:
            overshoot = (share - _FILLED_SHARE) / (share - earlier) if earlier else 0.0
            return side * 2**-overshoot / _FILLED_SHARE
        boxes, side = wider, 2 * side
    return 0.0


def outline(parts: Iterable[np.ndarray], extent: np.ndarray, cube: float) -> Any:
    """Polygons with no holes round the centres of occupied cubes, which come in n × 2 parts.

    The centres have one unit, and lie between 0 and ``extent``. The polygons are what a disc
    cannot reach from outside without touching a sample: their morphological closing.
    """
    from scipy.spatial import KDTree

    longest = float(extent.max())
    finest = longest / _MOST_PIXELS
    is_occupied = np.zeros((extent / finest).astype(int) + 1, bool)
    for part in parts:
        is_occupied[tuple((part.clip(0, extent) / finest).astype(int).T)] = True
    points = (np.argwhere(is_occupied) + 0.5) * finest
    some = points[:: 1 + len(points) // 2**12]
    nearest = min(np.median(KDTree(points, balanced_tree=False).query(some, [2])[0]), longest)
    gap = usual_gap(points, finest) or nearest
    box = max(gap, longest / _MOST_BOXES)
    radius = min(_DISC_RADIUS * _sparse_spacing(_boxes(points, box)) * box, longest)
    pixel = min(gap / _PIXELS_PER_GAP, longest / _FEWEST_PIXELS)
    pixel = max(pixel, (longest + 2 * radius) / _MOST_PIXELS)
    # The outermost samples stand for a little ground beyond them, and tracing costs some pixels.
    margin = max(min(nearest, gap / 3), cube / 2 + pixel, 2 * pixel)
    return _closing(points, max(radius, margin), margin, pixel)


def _sparse_spacing(boxes: np.ndarray) -> float:
    """In boxes. Each counts for the area round it, which a bay or a lake does not add to."""
    from scipy.spatial import KDTree

    if len(boxes) <= _NEIGHBOUR:
        return math.inf
    spacings = np.sort(KDTree(boxes, balanced_tree=False).query(boxes, [_NEIGHBOUR + 1])[0][:, 0])
    usual = spacings[: len(spacings) - min(_STRAYS, len(spacings) // _STRAYS)]
    return float(np.quantile(usual, _AREA_SHARE, weights=usual**2, method="inverted_cdf"))


def _closing(points: np.ndarray, radius: float, margin: float, pixel: float) -> Any:
    import shapely
    from rasterio.features import shapes
    from rasterio.transform import Affine
    from scipy.ndimage import binary_fill_holes, distance_transform_edt

    border = math.ceil(radius / pixel) + 2
    pixels = (points / pixel).astype(int) + border
    is_empty = np.ones(pixels.max(axis=0) + border + 1, bool)
    is_empty[tuple(pixels.T)] = False
    is_near = binary_fill_holes(distance_transform_edt(is_empty) <= radius / pixel)
    is_inside = np.ascontiguousarray(
        (distance_transform_edt(is_near) > (radius - margin) / pixel).T
    )
    place = Affine(pixel, 0, -border * pixel, 0, pixel, -border * pixel)
    traced = shapes(is_inside.view(np.uint8), is_inside, transform=place)
    pieces = [shapely.Polygon(piece["coordinates"][0]) for piece, _ in traced]
    return shapely.union_all(shapely.simplify(pieces, 0.75 * pixel))


def _boxes(points: np.ndarray, side: float) -> np.ndarray:
    """The numbers of the boxes that hold points."""
    return _distinct(((points - points.min(axis=0)) / side).astype(np.int64))


def _distinct(boxes: np.ndarray) -> np.ndarray:
    height = int(boxes[:, 1].max()) + 1
    return np.column_stack(np.divmod(distinct_ids([boxes[:, 0] * height + boxes[:, 1]]), height))

"""Polygons in longitude and latitude, which may cross the date line or hold a pole."""

from collections.abc import Callable
from typing import Any

import numpy as np

_TURN, _POLE = 360.0, 90.0
#: An outline that goes all round holds a pole if its samples reach this latitude.
_NEAR_POLE = 80.0


def in_degrees(polygons: Any, project: Callable[..., Any], west: float) -> Any:
    """Projected polygons with short edges, repeated to fill the turn that starts at ``west``."""
    import shapely

    def filled(ring: Any) -> Any:
        x, y = project(*shapely.get_coordinates(ring).T)
        x, y = np.unwrap(x, period=_TURN), np.asarray(y)
        if abs(x[-1] - x[0]) > _TURN / 2:
            x, y = np.append(x, x[[-1, 0]]), np.append(y, [np.copysign(_POLE, y.mean())] * 2)
        x -= _TURN * np.floor((x.min() - west) / _TURN)
        copies = shapely.polygons([np.column_stack([x + turn, y]) for turn in (-_TURN, 0, _TURN)])
        return shapely.union_all(shapely.make_valid(copies))

    parts = [part for part in shapely.get_parts(shapely.get_parts(polygons)) if part.area]
    return shapely.union_all(
        [filled(p.exterior) - shapely.union_all([*map(filled, p.interiors)]) for p in parts]
    )


def with_poles(outline: Any, box: np.ndarray) -> Any:
    """An outline of samples in 2 × 2 bounds that go all round. A hole at a pole is filled."""
    import shapely

    outside = shapely.get_parts(shapely.box(box[0, 0], -_POLE, box[0, 1], _POLE) - outline)
    at_poles = np.abs(shapely.bounds(outside)[:, 1::2]) == _POLE
    is_reached = np.array([-1, 1]) * box[1] >= _NEAR_POLE
    holes = outside[(at_poles.sum(axis=1) == 1) & (at_poles & is_reached).any(axis=1)]
    return shapely.union_all([outline, *holes])

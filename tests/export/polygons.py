"""GIS files for the tests of masks."""

import pytest

shapely, pyogrio = pytest.importorskip("shapely"), pytest.importorskip("pyogrio")


def write_shapes(path, shapes, crs, **options):
    kind = "Polygon" if shapes[0].area else "LineString"
    pyogrio.raw.write(
        str(path), shapely.to_wkb(shapes), [], [], geometry_type=kind, crs=crs, **options
    )
    return path

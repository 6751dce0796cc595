import gc
import pickle
from unittest.mock import patch

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dask_uat import denoise, open_samples
from dask_uat.cubes.passes.first_release import first_stamps
from dask_uat.samples.formats import las, laz
from tests.samples.formats.clouds import laspy, make_cloud, spoil, write_in_chunks
from tests.samples.reading import read


def random_cloud(n_points, point_format, rng):
    extra = [laspy.ExtraBytesParams("echo", "i2")]
    cloud = make_cloud(point_format, extra=extra, x=np.zeros(n_points))
    for dimension in cloud.point_format.dimensions:
        if dimension.name != "withheld":
            cloud[dimension.name] = rng.integers(0, min(dimension.max, 10**4) + 1, n_points)
    cloud.update_header()
    return cloud


@given(
    st.lists(st.integers(1, 90), min_size=1, max_size=6),
    st.sampled_from([0, 3, 6, 7, 8]),
    st.integers(1, 150),
    st.integers(1, 5),
    st.sampled_from([40, 2**22]),
    st.integers(0, 99),
)
def test_random_chunks_give_what_laspy_reads(
    tmp_path_factory, sizes, point_format, piece, n_runs, largest, seed
):
    path, rng = tmp_path_factory.mktemp("laz") / "a.laz", np.random.default_rng(seed)
    write_in_chunks(path, random_cloud(sum(sizes), point_format, rng), sizes)
    expected = laspy.read(path)
    names = [name.lower() for name in expected.point_format.dimension_names]
    names = rng.choice(names, 3, replace=False).tolist()
    with (
        patch.object(las, "PIECE_POINTS", piece),
        patch.object(laz, "LARGEST_CHUNK", largest),
        dask.config.set({"uat.task-memory": 20_000}),
    ):
        table = read(open_samples(path, inputs=names[:2], target=names[2]), n_runs)
    assert_array_equal(table, np.column_stack([expected[name] for name in names]))


def test_each_dimension_is_decoded_when_it_is_the_only_one_asked_for(tmp_path):
    cloud = random_cloud(30, 10, np.random.default_rng(0))
    cloud.write(tmp_path / "a.laz")
    cloud = laspy.read(tmp_path / "a.laz")
    for name in map(str.lower, cloud.point_format.dimension_names):
        (block,) = open_samples(tmp_path / "a.laz", inputs=name).part(range(1)).blocks()
        assert_array_equal(block.inputs[0], cloud[name], err_msg=name)


def test_a_million_points_in_varying_chunks_come_once_each(tmp_path, client):
    sizes = [20_000, 90_000, 47_767, 62_233, 30_000] * 4
    write_in_chunks(tmp_path / "a.laz", make_cloud(X=np.arange(10**6)), sizes)
    x = read(open_samples(tmp_path / "a.laz", inputs="x"), 4)[:, 0]
    assert_array_equal(np.rint(100 * x), np.arange(10**6))


@pytest.fixture
def copc(tmp_path):
    """A root of 40 points all over, then 30 in each quarter. Only the south-west is readable."""
    rng, nodes = np.random.default_rng(0), [(1, x, y, 0) for x in (0, 1) for y in (0, 1)]
    xy = [rng.uniform(0, 100, (40, 2))]
    xy += [rng.uniform(0, 50, (30, 2)) + 50 * np.array(node[1:3]) for node in nodes]
    x, y = np.concatenate(xy).T
    cloud, path = make_cloud(x=x, y=y, z=x / 2), tmp_path / "a.copc.laz"
    spoil(path, *write_in_chunks(path, cloud, [40] + [30] * 4, [(0, 0, 0, 0), *nodes])[2:])
    return path, np.array(cloud.z)[(np.array(cloud.x) <= 45) & (np.array(cloud.y) <= 45)]


def test_copc_nodes_outside_the_bounds_are_counted_and_not_read(copc, monkeypatch):
    monkeypatch.setattr(las, "PIECE_POINTS", 55)
    path, inside = copc
    table = denoise(open_samples(path, inputs=["x", "y"], target="z"), q=1, bounds=[(0, 45)] * 2)
    assert table.mean[0] == pytest.approx(inside.mean())
    assert table.dropped == {"missing": 0, "outside": 160 - len(inside)}


def test_copc_nodes_that_where_rules_out_are_not_read(copc):
    path, inside = copc
    table = denoise(open_samples(path, inputs="x", target="z", where="x <= 45 and y <= 45"), q=1)
    assert (table.count[0], table.dropped["filtered"]) == (len(inside), 160 - len(inside))


def test_a_damaged_chunk_is_named(copc):
    with pytest.raises(ValueError, match=r"a\.copc\.laz"):
        read(open_samples(copc[0], inputs="x"))


def test_a_released_checkpoint_is_refused_for_the_pieces_that_needed_a_seek(tmp_path, monkeypatch):
    monkeypatch.setattr(las, "PIECE_POINTS", 50)
    write_in_chunks(tmp_path / "a.laz", make_cloud(X=np.arange(100)), [30, 70])
    samples, runs = open_samples(tmp_path / "a.laz", inputs="x"), [range(1), range(1, 2)]
    pairs = zip(samples.stamps(runs), first_stamps(samples, runs), strict=True)
    # Where no released stamp is acceptable, today's stands in for it.
    assert [now == former for now, former in pairs] == [False, True]


@pytest.mark.parametrize("lie", ["swapped keys", "one stray", "heights"])
def test_copc_boxes_that_miss_their_points_are_not_trusted(tmp_path, lie):
    rng, nodes = np.random.default_rng(0), [(1, x, y, 0) for x in (0, 1) for y in (0, 1)]
    x, y = np.concatenate([rng.uniform(1, 49, (30, 2)) + 50 * np.array(n[1:3]) for n in nodes]).T
    if lie == "swapped keys":
        nodes.reverse()
    x[-5], y[-5] = (10, 10) if lie == "one stray" else (x[-5], y[-5])
    cloud = make_cloud(x=x, y=y, z=x * (1 if lie == "heights" else 0.4))
    write_in_chunks(path := tmp_path / "a.copc.laz", cloud, [30] * 4, nodes)
    x, y, z = (np.array(axis) for axis in (cloud.x, cloud.y, cloud.z))
    table = denoise(open_samples(path, inputs=["x", "y"], target="z"), q=1, bounds=[(0, 45)] * 2)
    assert table.count[0] == ((x <= 45) & (y <= 45)).sum()
    high = z > 0.6 * z.max()
    table = denoise(open_samples(path, inputs="x", target="z", where=f"z > {0.6 * z.max()}"), q=1)
    assert (table.count[0], table.mean[0]) == (high.sum(), pytest.approx(z[high].mean()))


@pytest.mark.parametrize(("memory", "n_decoded"), [(16_000, 330), (8000, 50 + 2 * 330)])
def test_a_file_that_fits_is_decompressed_once(tmp_path, monkeypatch, memory, n_decoded):
    gc.collect()
    monkeypatch.setattr(las, "PIECE_POINTS", 50)
    cloud = make_cloud(x=np.arange(330.0), z=np.arange(330.0) % 7, withheld=np.arange(330) == 99)
    write_in_chunks(tmp_path / "a.laz", cloud, [30, 70, 110, 120])
    expected = np.where(np.arange(330)[:, None] == 99, np.nan, np.c_[cloud.x, cloud.z])
    samples, counts = open_samples(tmp_path / "a.laz", inputs="x", target="z"), []
    points_of = laz.Chunks.points_of

    def counted(*arguments):
        counts.append(len(points := points_of(*arguments)))
        return points

    monkeypatch.setattr(laz.Chunks, "points_of", counted)
    with dask.config.set({"uat.task-memory": memory}):
        next(samples.part(range(2, 3)).blocks())
        for n_runs in (2, 3):
            assert_array_equal(read(samples, n_runs), expected)
    assert sum(counts) == n_decoded
    assert len(pickle.dumps(samples.part(range(7)))) < 3000

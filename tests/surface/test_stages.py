"""The stages of a fit, one at a time."""

import numpy as np
import pytest

from dask_uat.store.packing import pack
from dask_uat.surface.model.rounding import TileReader, levels_record, tile_record, within_size
from dask_uat.surface.multilevel.descent import Settings, descend
from dask_uat.surface.multilevel.nodes import Approximation
from dask_uat.surface.multilevel.noise import local_noise
from dask_uat.surface.splines.lattices import Lattices
from dask_uat.surface.table.copies import without_copies
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.table.scales import _count
from dask_uat.surface.validation.choosing import chosen
from dask_uat.surface.validation.folds import folds_of
from dask_uat.surface.validation.held_out import HeldOut
from dask_uat.surface.validation.regression import fit_variance
from dask_uat.surface.validation.variograms import coarse_to_fine
from tests.surface.fields import hills, rms, scatter, waves

SIDE = 2.0**16
LATTICES = Lattices((SIDE, SIDE), (False, False), (0, 0))
SETTINGS = Settings(LATTICES, np.ones(1), np.array([99]), np.zeros(1), 0)


def rows_of(X, *values, weight=1.0):
    return Rows.ordered(LATTICES, SIDE * X, np.full(len(X), weight), np.column_stack(values))


def test_only_near_copies_are_pooled():
    X, y = scatter(3000, 0.5)
    assert len(without_copies(rows_of(X, y))) == 3000
    twice = np.vstack([X, X * (1 - 1e-5)])
    assert len(without_copies(rows_of(twice, np.append(y, y.round(2))))) < 3300
    assert len(without_copies(rows_of(twice, np.append(y, y[::-1])))) == 6000


def test_the_noise_follows_the_place_but_not_a_rows_own_scatter():
    truth = np.repeat([1.0, 100.0], 4000)
    squares = truth * np.random.default_rng(0).chisquare(1, 8000)
    found = local_noise(squares, np.ones(8000)) / truth
    assert np.median(found[:4000]) == pytest.approx(1, rel=0.5)
    assert np.median(found[4000:]) == pytest.approx(1, rel=0.2)
    assert abs(np.corrcoef(found[4500:], squares[4500:])[0, 1]) < 0.05


def test_levels_add_detail_and_then_no_noise():
    rows = rows_of(*scatter(8000, 0.1, hills))
    truth = hills(rows.points / SIDE)
    errors = [rms(each.at(rows.points)[:, 0] - truth) for each, _ in descend(SETTINGS, rows, 9)]
    assert errors[:7] == sorted(errors[:7], reverse=True)
    assert errors[-1] < 1.2 * min(errors) < 0.05


def test_folds_hold_out_other_rows_singly_and_in_blocks():
    folds = folds_of([rows_of(*scatter(6000, 0.1))], 0)
    for fold in folds:
        assert fold.is_held_out.mean() == pytest.approx(0.22, abs=0.1)
        assert 0.2 < fold.in_block.mean() < 0.8
    singles = [set(fold.held_out.keys[~fold.in_block]) for fold in folds]
    assert len(set.union(*singles)) == sum(map(len, singles))


def test_finer_detail_gets_a_later_last_level():
    def last(field):
        rows = rows_of(*scatter(6000, 0.1, field))
        scales = _count(rows, SETTINGS.lattices, 16)
        return chosen(folds_of([rows], 0), scales, SETTINGS, np.zeros(1, bool)).last

    assert last(waves) < 5 <= last(hills)


def test_every_start_of_the_order_is_spread_evenly():
    X, y = scatter(5000, 0)
    first = coarse_to_fine(rows_of(X**3, y)).points[:16]
    assert len(np.unique(first // (SIDE / 4), axis=0)) == 16


def test_the_regression_finds_the_noise_its_power_and_the_multiples():
    random, ones = np.random.default_rng(0), np.ones(40_000)
    shares, logs = np.exp(random.normal(0, 2, (40_000, 2))), random.normal(0, 2, 40_000)
    noise = np.exp(logs / 2) / np.exp(logs / 2).mean() * 3
    values = random.normal(0, np.sqrt(noise + shares @ [6, 0.5]))
    table = HeldOut(ones, np.arange(40_000) % 100, values, 0 * ones, shares, logs, ones)
    found = fit_variance(table, None, np.array([0.0, 9.0]), 1.0, logs)
    assert (found.noise, found.noise_power, *found.multiples) == pytest.approx(
        (3, 0.5, 6, 0.5), rel=0.25
    )


@pytest.fixture(scope="module")
def through_nodes():
    X = (np.indices((128, 128)).reshape(2, -1).T + 0.5) / 128
    nodes = rows_of(X, hills(X), np.full(len(X), np.log(1e-3)), weight=(SIDE / 128) ** 2)
    how = Approximation(LATTICES, 1, is_centred=False)
    *_, (spline, _) = descend(how, nodes, 8)
    return nodes, spline


def test_a_spline_meets_its_nodes_to_within_their_step(through_nodes):
    nodes, spline = through_nodes
    assert rms(spline.at(nodes.points) - nodes.values[:, :1]) < 1e-3


def test_a_tile_is_stored_exactly_or_thinned_to_its_size(through_nodes):
    (nodes, spline), steps = through_nodes, np.zeros((8, 1))
    read, splines = (
        TileReader(LATTICES, steps),
        (levels_record(spline, steps), spline, spline, None),
    )
    whole = tile_record(*splines)
    found = read(whole, LATTICES.box).log_ratio.at(nodes.points)
    np.testing.assert_allclose(found, spline.at(nodes.points), atol=1e-12)
    thinned = within_size(most := 0.9 * len(pack(whole)), *splines)
    assert len(pack(thinned)) <= most
    assert rms(read(thinned, LATTICES.box).log_ratio.at(nodes.points) - found) < 5e-3

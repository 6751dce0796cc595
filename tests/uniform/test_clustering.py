import numpy as np
import pytest

from dask_uat.runtime.hashing import hash_ids
from dask_uat.uniform import clustering
from dask_uat.uniform.clustering import cluster


def plain_leaders(ids, values, eps, seed):
    labels, leaders = np.full(len(ids), -1), []
    for row in np.argsort(hash_ids(ids, seed)):
        if labels[row] < 0:
            is_close = (np.abs(values - values[row]) < eps / 8 * (1 - 2.0**-20)).all(axis=1)
            labels[is_close & (labels < 0)] = len(leaders)
            leaders.append(row)
    return labels.tolist(), leaders


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("seed", [0, 5])
@pytest.mark.parametrize("early_keys", [1, 200, 10**6])
def test_classes_are_those_of_the_plain_algorithm(n_outputs, seed, early_keys, monkeypatch):
    monkeypatch.setattr(clustering, "_EARLY_KEYS", early_keys)
    values = np.random.default_rng(seed).standard_normal((3000, n_outputs))
    ids, eps = 3 * np.arange(3000), np.array([0.4, 8, 4])[:n_outputs]
    classes = cluster(ids, values, eps, max_clusters=3000, seed=seed)
    assert (classes.labels.tolist(), classes.leaders.tolist()) == plain_leaders(
        ids, values, eps, seed
    )
    assert (
        np.abs(classes.means(values, np.arange(1.0, 3001))[classes.labels] - values) < eps / 4
    ).all()


def test_eps_grows_no_more_than_the_limit_needs():
    values = np.random.default_rng(0).random((5000, 1))
    classes = cluster(np.arange(5000), values, np.array([1e-9]), max_clusters=100, seed=0)
    assert 75 < len(classes.leaders) <= 100


def test_an_exact_output_does_not_inflate_the_eps_of_a_noisy_one():
    values = np.random.default_rng(0).random((5000, 2))
    eps = np.array([1e-12, 0.5])
    classes = cluster(np.arange(5000), values, eps, max_clusters=2048, seed=0, keep_ratios=False)
    assert classes.eps[1] == 0.5


def test_the_hash_is_pinned():
    # It orders the visits, so the same seed gives the same classes in every release.
    assert hash_ids(np.array([0, 1, 2**62]), 0).tolist() == [
        8841707400507832957,
        9506087726907147786,
        3354016089257432951,
    ]

import dask
import dask.array as da
import numpy as np
import pytest

from dask_uat import UniformRegressor
from tests.reference import noisy_waves


def unreadable(n_rows, n_inputs):
    def fail(block):
        pytest.fail("the samples were read")

    X = da.zeros((n_rows, n_inputs), chunks=-1).map_blocks(fail, meta=np.empty((0, 0)))
    return X, X[:, 0]


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((100, 9999), {}, "9,999 inputs"),
        ((100, 9999), {"q": 2}, "limit is 2"),
        ((10**6, 2), {"q": 1e5, "smoothing": 1000}, "too wide"),
        ((10**4, 2), {"q": 5000, "smoothing": 1000}, "too wide"),
        ((10, 1), {"spacing": 1, "bounds": [(0, 1e9)], "smoothing": 1e7}, "too wide"),
    ],
)
def test_a_job_that_cannot_finish_is_refused_unread(shape, settings, message):
    with pytest.raises(ValueError, match=message):
        UniformRegressor(**settings).fit(*unreadable(*shape))


def test_a_wide_kernel_on_few_samples_still_fits():
    with pytest.warns(UserWarning, match="only the occupied cubes"):
        model = UniformRegressor(q=1e5, smoothing=1000, max_clusters=20).fit(*noisy_waves(1000))
    assert len(model.keys_) == 1000


@pytest.mark.filterwarnings("error::UserWarning")
def test_more_classes_than_fit_are_announced_unread_and_only_if_they_can_occur():
    with pytest.raises(UserWarning, match=r"max_clusters is 4,000, but only 2,8\d\d"):
        UniformRegressor(max_clusters=4000).fit(*unreadable(10**6, 2))
    UniformRegressor(q=10, max_clusters=10**6).fit(*noisy_waves(5000))
    UniformRegressor(q=None, max_clusters=10**6).fit(*noisy_waves(50))


def test_an_automatic_eps_grows_to_the_classes_that_a_task_can_encode():
    X, y = noisy_waves(3000, sigma=0)
    with dask.config.set({"uat.task-memory": "2MiB"}), pytest.warns(UserWarning, match="will grow"):
        assert 150 < UniformRegressor(q=64, max_clusters=4000).fit(X, y).n_clusters_ < 256

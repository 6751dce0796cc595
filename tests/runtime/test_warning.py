import dask
import pytest

from dask_uat.runtime.warning import warn


def test_a_warning_blames_the_users_line_through_a_librarys_frames():
    inside = {"__name__": "dask_uat.somewhere", "dask": dask, "warn": warn}
    exec("def fit(): dask.delayed(warn)('a doubt').compute(scheduler='sync')", inside)
    with pytest.warns(UserWarning, match="a doubt") as caught:
        inside["fit"]()
    assert [each.filename for each in caught] == [__file__]

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from dask_uat import SurfaceRegressor

EXPECTED_FAILURES = {}


@parametrize_with_checks([SurfaceRegressor()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learn_conventions(estimator, check):
    if reason := EXPECTED_FAILURES.get(check.func.__name__):
        pytest.xfail(reason)
    check(estimator)

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from dask_uat import SurfaceRegressor

WIDE = (
    "all_zero_sample_weights_error",
    "dtype_object",
    "fit2d_1sample",
    "regressor_data_not_an_array",
    "regressor_multioutput",
    "regressors_int",
    "regressors_train",
)
EXPECTED_FAILURES = {
    "check_fit1d": "a 1-D X is one input",
    "check_sample_weight_equivalence_on_dense_data": "weights are reliabilities, not repeats",
} | {f"check_{name}": "it has ten inputs or more, and a surface at most six" for name in WIDE}


@parametrize_with_checks([SurfaceRegressor()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learn_conventions(estimator, check):
    if reason := EXPECTED_FAILURES.get(check.func.__name__):
        pytest.xfail(reason)
    check(estimator)

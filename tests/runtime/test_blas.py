from threadpoolctl import threadpool_info, threadpool_limits

from dask_uat.runtime.blas import blas_threads


def thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_tasks_keep_the_cap_until_the_last_ends():
    with threadpool_limits(2):
        before = thread_counts()
        first, second = blas_threads(1), blas_threads(1)
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert thread_counts() <= {1}
        second.__exit__(None, None, None)
        assert thread_counts() == before


def test_a_users_lower_limit_stands():
    with threadpool_limits(1), blas_threads(8):
        assert thread_counts() <= {1}

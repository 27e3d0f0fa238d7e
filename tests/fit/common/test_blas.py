from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

import sepcore
from sepcore._fit.common.blas import one_blas_thread


def threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_fits_run_on_one_thread_and_put_the_number_back():
    seen = set()
    with threadpool_limits(2):
        sepcore.fit([0, 1], [0, 1], progress=lambda *_: seen.update(threads()))
        sepcore.fit_mixture([0, 1], [1, 1], [0, 1], progress=lambda *_: seen.update(threads()))
        assert (seen, threads()) == ({1}, {2})


def test_the_limit_lasts_until_the_last_of_two_overlapping_fits_ends():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2):
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() == {1}
        assert threads() == {2}


def test_the_last_fit_may_end_in_another_thread_than_the_first_began_in():
    first, second = one_blas_thread(), one_blas_thread()
    before = threadpool_limits(2)
    with threadpool_limits(None):  # This leaves the libraries free for other threads to set.
        pass
    with before, ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert threads() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert threads() == {2}

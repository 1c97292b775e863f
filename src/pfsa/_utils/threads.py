"""Run kernels on all cores. Results are ordered, so they do not depend on the thread count."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from numba import config


def get_thread_count() -> int:
    """Return NUMBA_NUM_THREADS if it is set, and otherwise the number of available cores."""
    return int(os.environ.get("NUMBA_NUM_THREADS", config.NUMBA_DEFAULT_NUM_THREADS))


def map_in_threads[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Yield `task(item)` in order, computing a bounded number of items ahead of the consumer."""
    n_threads = min(get_thread_count(), len(items))
    if n_threads <= 1:
        yield from map(task, items)
        return
    # A pool for each call leaves no thread behind to break a fork.
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield from pool.map(task, items, buffersize=2 * n_threads)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

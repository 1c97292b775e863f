"""Run jobs over out-of-core data in local threads. `dask_executor` extends this to a cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from pfsa._utils.threads import get_thread_count, map_in_threads

# Large enough that few partitions are read twice at job boundaries, and small enough that Ctrl-C
# takes effect promptly.
PARTITIONS_PER_JOB = 12

DelayedValue = Any  # The result of `delay_call`. Within a job, `compute_delayed` evaluates it.


def compute_delayed(value: DelayedValue) -> Any:
    return value() if isinstance(value, partial) else value


def compute_first_delayed(job: list[DelayedValue]) -> Any:
    """Evaluate the first value of `job`: the task that only fetches a result."""
    return compute_delayed(job[0])


class ThreadExecutor:
    """An executor on the threads of this process."""

    @property
    def n_workers(self) -> int:
        return get_thread_count()

    def get_partitions_per_job(self, n_partitions: int) -> int:
        return PARTITIONS_PER_JOB

    def delay_call(
        self, function: Callable[..., Any], partition: DelayedValue, *arguments: Any
    ) -> DelayedValue:
        """Defer `function(partition, *arguments)` to the worker that holds `partition`."""
        return partial(function, partition, *arguments)

    def map(self, task: Callable[[Any], Any], jobs: Sequence[Any]) -> Iterator[Any]:
        """Yield `task(job)` for each job, in order."""
        return map_in_threads(task, jobs)


def group_by_size(sizes: Sequence[int], min_total: int) -> list[range]:
    """Split the indices into ranges whose `sizes` sum to at least `min_total`, except the last."""
    groups = []
    start = 0
    total = 0
    for stop, size in enumerate(sizes, 1):
        total += size
        if total >= min_total or stop == len(sizes):
            groups.append(range(start, stop))
            start = stop
            total = 0
    return groups

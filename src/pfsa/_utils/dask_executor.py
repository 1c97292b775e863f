"""Run jobs on Dask, which schedules them and retries those of a lost worker."""

import pickle
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from pfsa._utils.executors import DelayedValue, ThreadExecutor
from pfsa._utils.option_names import format_option
from pfsa._utils.threads import get_thread_count
from pfsa._utils.validation import InputError

try:
    import cloudpickle
    import dask
    import distributed
    from dask.delayed import Delayed, delayed
except ImportError:
    raise InputError(
        'Dask is not installed: run pip install ".[dask]" in the source directory of pfsa.'
    ) from None

CONNECT_TIMEOUT_SECONDS = 10  # For the scheduler, and again for its first worker.
# The target for one pass over the data. The results of twice as many jobs are in memory at once.
JOBS_PER_WORKER = 10
MAX_PARTITIONS_PER_JOB = 256


class DaskExecutor(ThreadExecutor):
    """An executor on a Dask `scheduler`: an address, a `Client`, or None for Dask's default."""

    def __init__(self, scheduler: Any = None) -> None:
        self.client = _connect_client(scheduler) if isinstance(scheduler, str) else scheduler
        if isinstance(scheduler, str):
            weakref.finalize(self, self.client.close)
        elif scheduler is None:
            self.client = getattr(dask.base.get_scheduler(), "__self__", None)
        elif not isinstance(scheduler, distributed.Client):
            raise InputError(
                f"{format_option('scheduler')} must be an address or a Dask Client,"
                f" not {scheduler!r}."
            )
        self._n_workers = (
            get_thread_count() if self.client is None else _count_worker_threads(self.client)
        )

    @property
    def n_workers(self) -> int:
        return self._n_workers

    def get_partitions_per_job(self, n_partitions: int) -> int:
        job_size = -(-n_partitions // (JOBS_PER_WORKER * self.n_workers))
        min_job_size = super().get_partitions_per_job(n_partitions)
        return min(max(job_size, min_job_size), MAX_PARTITIONS_PER_JOB)

    def delay_call(
        self, function: Callable[..., Any], partition: DelayedValue, *arguments: Any
    ) -> DelayedValue:
        if isinstance(partition, Delayed):  # A separate task, so only its result is transferred.
            return delayed(_call_serialized)(_serialize_value((function, arguments)), partition)
        return super().delay_call(function, partition, *arguments)

    def map(self, task: Callable[[Any], Any], jobs: Sequence[Any]) -> Iterator[Any]:
        shared_task = delayed(_serialize_value((task, ())), name=f"task-{uuid.uuid4().hex}")
        batch_size = 2 * JOBS_PER_WORKER * self.n_workers
        for start in range(0, len(jobs), batch_size):
            batch = [
                delayed(_call_serialized)(shared_task, _wrap_job(job))
                for job in jobs[start : start + batch_size]
            ]
            try:
                yield from dask.compute(*batch, scheduler=self.client)
            except distributed.KilledWorker:
                raise InputError(
                    "Dask workers are killed whenever they read one partition of the data:"
                    " give them more memory."
                ) from None
            except CancelledError, distributed.client.ClosedClientError, ConnectionError:
                raise InputError("The connection to the Dask scheduler was lost.") from None


def _connect_client(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise InputError(f"No Dask scheduler answers at {address}.") from None


def _count_worker_threads(client: Any) -> int:
    try:
        client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
    except TimeoutError:
        raise InputError("The Dask scheduler has no workers.") from None
    return max(int(sum(client.nthreads().values())), 1)


def _serialize_value(value: Any) -> bytes:
    """Pickle `value`. Its arrays keep their writeable flag, so workers recompile no kernel."""
    payload: bytes = cloudpickle.dumps(value)
    return payload


def _wrap_job(job: Any) -> Any:
    """Serialise `job` so that Dask does not traverse it, unless it contains Dask tasks."""
    if any(isinstance(item, Delayed) for item in job):
        return job
    return partial(pickle.loads, _serialize_value(job))


def _call_serialized(payload: bytes, operand: Any) -> Any:
    """Call the pickled (function, arguments) in `payload`, with `operand` as first argument."""
    function, arguments = pickle.loads(payload)
    return function(operand() if isinstance(operand, partial) else operand, *arguments)

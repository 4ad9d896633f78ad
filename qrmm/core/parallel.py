"""The one parallel map."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import loky

from qrmm.core.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def parallel_map(
    function: Callable[[T], R],
    items: Iterable[T],
    *,
    jobs: int | None = None,
    threads: bool = False,
) -> Iterator[R]:
    """Yield `function(item)` in order, computed on `jobs` cores (default: all that are ours).

    Only a few items are in flight at a time, so a stream of any length takes bounded memory.
    `threads` suits work that releases the GIL; otherwise each job is a one-thread process.
    """
    if jobs is None:
        jobs = loky.cpu_count()
    if jobs < 1:
        raise InputError(f"jobs must be at least 1, got {jobs}.")
    items = iter(items)
    first = list(islice(items, jobs))
    if len(first) <= 1:
        yield from map(function, chain(first, items))
    elif threads:
        with ThreadPoolExecutor(len(first)) as pool:
            yield from _in_order(pool, function, chain(first, items), len(first) + 1)
    else:
        processes = loky.ProcessPoolExecutor(len(first), env=dict.fromkeys(_THREAD_LIMITS, "1"))
        try:
            yield from _in_order(processes, function, chain(first, items), 2 * len(first))
        finally:
            processes.shutdown(kill_workers=True)


def _in_order(
    pool: Executor, function: Callable[[T], R], items: Iterable[T], window: int
) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) >= window:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()

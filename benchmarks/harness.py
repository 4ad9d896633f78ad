"""Time contenders in separate processes, so that their thread pools do not compete."""

import platform
import resource
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

import loky

# Prepares the work, untimed, and returns the calls to time by name.
Contender = Callable[[], Mapping[str, Callable[[], Any]]]


@dataclass
class Timing:
    seconds: dict[str, float]
    results: dict[str, Any]
    peak_mb: float


@dataclass
class Row:
    """One line of the table that `run.py` prints."""

    label: str
    peer: str
    seconds: tuple[float, float]  # qrmm's, then the peer's
    peak_mb: tuple[float, float]
    note: str = ""

    @classmethod
    def of(
        cls, label: str, work: str, ours: Timing, peer_name: str, peer: Timing, note: str = ""
    ) -> "Row":
        seconds = ours.seconds[work], peer.seconds[work]
        return cls(label, peer_name, seconds, (ours.peak_mb, peer.peak_mb), note)


def best_time(call: Callable[[], Any], budget: float) -> float:
    """The fastest of as many calls as fit in `budget` seconds."""
    best, deadline = float("inf"), time.perf_counter() + budget
    while best == float("inf") or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - start)
    return best


def _measure(contender: Contender, budget: float) -> Timing:
    calls = contender()
    results = {name: call() for name, call in calls.items()}  # also the warm-up
    seconds = {name: best_time(call, budget) for name, call in calls.items()}
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Timing(seconds, results, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit)


def race(
    contenders: Mapping[str, Contender], processes: int = 3, budget: float = 1.0
) -> dict[str, Timing]:
    """Each contender's best over several fresh processes, taken in turns."""
    best: dict[str, Timing] = {}
    for _ in range(processes):
        for name, contender in contenders.items():
            with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
                timing = pool.submit(_measure, contender, budget).result()
            kept = best.setdefault(name, timing).seconds
            for work, seconds in timing.seconds.items():
                kept[work] = min(kept[work], seconds)
    return best


def machine() -> str:
    from llvmlite.binding import get_host_cpu_name

    return f"{loky.cpu_count()} cores, {get_host_cpu_name()}, Python {platform.python_version()}"

"""The fast simulator against the fastest of TensorCircuit-NG, PennyLane and Qulacs.

"Gradient" is the forward pass and the way back. Compilation is not timed.
"""

from collections.abc import Callable
from functools import partial

from harness import Row, Timing, agreement, jax_cache, race
from workloads import (
    Calls,
    Workload,
    with_lightning,
    with_pennylane_jax,
    with_qrmm,
    with_qulacs,
    with_tensorcircuit,
)

HEADLINE = Workload()
WORKLOADS = (
    HEADLINE,
    *(Workload(qubits) for qubits in (6, 8, 12, 14)),
    *(Workload(batch=batch) for batch in (32, 4096)),
    Workload(entangler="CX ring"),
    Workload(encoding="ZZ map"),
    Workload(encoding="amplitude encoding"),
)

Library = Callable[[Workload], Calls]
# JAX's times vary from one process to the next, so these run in several.
CLOSE: dict[str, Library] = {
    "qrmm": with_qrmm,
    "TensorCircuit-NG": partial(with_tensorcircuit, "greedy"),
}
EVENT_BY_EVENT: dict[str, Library] = {"Qulacs": with_qulacs, "PennyLane Lightning": with_lightning}
# Several times slower than the first set-up and slow to compile, so only for the headline.
OTHER_SET_UPS: dict[str, Library] = {
    "TensorCircuit-NG, plain contractor": partial(with_tensorcircuit, "plain-experimental"),
    "PennyLane with JAX": with_pennylane_jax,
}


def timings(work: Workload) -> dict[str, Timing]:
    def run(libraries: dict[str, Library], processes: int, budget: float) -> dict[str, Timing]:
        return race({name: partial(f, work) for name, f in libraries.items()}, processes, budget)

    if work == HEADLINE:
        return run(CLOSE, 3, 0.5) | run(EVENT_BY_EVENT | OTHER_SET_UPS, 1, 0.2)
    return run(CLOSE, 2, 0.3) | run(EVENT_BY_EVENT, 1, 0.1)


def compare(work: Workload, call: str, ours: Timing, peers: dict[str, Timing]) -> Row:
    seconds, notes = {}, {}
    for name, peer in peers.items():
        if call in peer.results:
            mine, theirs = ours.results[call], peer.results[call]
            seconds[name] = peer.seconds[call] * work.batch / len(theirs)
            mine = mine[: len(theirs)]
            if mine.ndim == 2:
                mine = work.swap_bit_order(mine)[:, -theirs.shape[1] :]
            notes[name] = agreement(mine, theirs)
    fastest, second, *_ = sorted(seconds, key=seconds.__getitem__)
    return Row(
        f"{work}, {call}",
        fastest,
        (ours.seconds[call], seconds[fastest]),
        (ours.peak_mb, peers[fastest].peak_mb),
        f"{notes[fastest]}; next {second}, {seconds[second] / ours.seconds[call]:.0f}",
    )


def rows() -> list[Row]:
    found = []
    with jax_cache():
        for work in WORKLOADS:
            peers = timings(work)
            ours = peers.pop("qrmm")
            found += [compare(work, call, ours, peers) for call in ours.seconds]
    return found

"""Run a program on a batch: blocks of `LANES` events, shared out among threads."""

import math
import threading
from typing import Any, NamedTuple

import numba
import numpy as np
import torch

from qrmm.circuits.simulator import passes
from qrmm.circuits.simulator.lanes import ALIGNMENT, LANES, Pointer, advance, pointer_to, splat
from qrmm.circuits.simulator.passes import TABLE, Workspace, inner
from qrmm.circuits.simulator.program import Program

SCRATCH_BYTES = 2**30  # for all threads together
KEPT_STATE_BYTES = 2**25  # above this, going back computes the final states again
_MIN_WORK_PER_THREAD = 20_000  # amplitude updates
_SMALLEST_COSINE = 1e-7  # keeps the tangents finite
# Buffers a power of two apart would compete for the same cache sets.
_PADDING = 1024 // (4 * LANES)
_SIN_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(7)))
_COS_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in reversed(range(7)))

# Numba's fallback thread pool aborts if two threads enter it.
_pool_lock = threading.Lock()


class Job(NamedTuple):
    """The arrays of one call. An empty one is not wanted."""

    values: np.ndarray  # (events, columns) float64
    # (events, Pauli strings) or, without readouts, (events, 2 × amplitudes); float32.
    # It receives the results, or going back it holds the loss's derivatives with respect to them.
    results: np.ndarray
    kept: np.ndarray  # final states, block by block
    gradient: np.ndarray  # like `values`; asking for it makes the call go back


NO_GRADIENT = np.empty((0, 0))
NOT_KEPT = np.empty(0, np.float32)


def room_for_states(program: Program, n_events: int) -> np.ndarray:
    floats = -(-n_events // LANES) * LANES * 2 * program.size
    return _aligned(floats) if 4 * floats <= KEPT_STATE_BYTES else NOT_KEPT


def execute(program: Program, job: Job) -> None:
    """Uses as many threads as torch does, if the work and the memory limit allow."""
    blocks = -(-len(job.values) // LANES)
    length = _scratch_length(program, job)
    torch_threads = torch.get_num_threads()
    work = blocks * program.size * (len(program.passes) + 4)
    workers = min(
        torch_threads, blocks, SCRATCH_BYTES // (4 * length), work // _MIN_WORK_PER_THREAD
    )
    if workers <= 1:
        _run_blocks(program, job, _aligned(length), 0, blocks)
        return
    with _pool_lock:
        _run_parallel(program, job, _aligned(workers * length).reshape(workers, length), blocks)
    if torch.get_num_threads() != torch_threads:
        # Starting Numba's pool resets the OpenMP thread count that it shares with torch.
        torch.set_num_threads(torch_threads)


def _aligned(floats: int) -> np.ndarray:
    memory = np.empty(floats + ALIGNMENT // 4, np.float32)
    start = -memory.ctypes.data % ALIGNMENT // 4
    return memory[start : start + floats]


def _scratch_length(program: Program, job: Job) -> int:
    states = (4 if job.gradient.size else 2) * (2 * program.size + _PADDING)
    slots = 3 * len(program.masks) + len(program.readout_masks)
    return (states + 6 * TABLE + slots + slots % 2) * LANES


@numba.njit(cache=True, nogil=True, parallel=True)
def _run_parallel(program: Program, job: Job, scratch: np.ndarray, blocks: int) -> None:
    workers = len(scratch)
    for worker in numba.prange(workers):
        w = np.int64(worker)
        _run_blocks(program, job, scratch[w], blocks * w // workers, blocks * (w + 1) // workers)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _run_blocks(program: Program, job: Job, scratch: np.ndarray, first: int, stop: int) -> None:
    # Scratch holds, in units of LANES floats: the workspace, the readouts, then the vectors.
    memory, slots, length = pointer_to(scratch), len(program.masks), 2 * program.size
    at_cos, at_readouts = 6 * TABLE, 6 * TABLE + 3 * slots
    at_vectors = (at_readouts + len(program.readout_masks) + 1) // 2 * 2
    cos = advance(memory, at_cos)
    work = Workspace(
        cos, advance(cos, slots), advance(cos, 2 * slots), memory, advance(memory, 4 * TABLE)
    )
    readouts, stride = advance(memory, at_readouts), length + _PADDING
    state, spare = advance(memory, at_vectors), advance(memory, at_vectors + stride)
    adjoint, spare_adjoint = advance(state, 2 * stride), advance(state, 3 * stride)
    angles = np.empty(slots * LANES)
    backward, measured = job.gradient.size > 0, len(program.readouts) > 0

    for block in range(first, stop):
        events = slice(block * LANES, (block + 1) * LANES)
        kept = advance(pointer_to(job.kept), block * length)
        _angles(program, job.values[events], angles)
        _cos_and_sin(angles, scratch[at_cos * LANES :], scratch[(at_cos + slots) * LANES :])
        if backward and job.kept.size:
            passes.rescale(kept, state, length, splat(1))
        else:
            _forward(program, state, spare, work)

        if backward:
            at_upstream = at_readouts if measured else at_vectors + 2 * stride
            _into_lanes(job.results[events], scratch[at_upstream * LANES :])
            if measured:
                passes.clear(adjoint, length)
            for row in program.readouts:
                passes.seed_adjoint(state, adjoint, row, program.readout_masks, work.sums, readouts)
            _backward(program, (state, adjoint), (spare, spare_adjoint), work)
            _chain_rule(program, scratch[(at_cos + 2 * slots) * LANES :], job.gradient[events])
        else:
            if job.kept.size:
                passes.rescale(state, kept, length, splat(1))
            for row in program.readouts:
                passes.read_out(state, row, program.readout_masks, work.sums, readouts)
            at_results = at_readouts if measured else at_vectors
            _out_of_lanes(scratch[at_results * LANES :], job.results[events])


@inner
def _forward(program: Program, final: Pointer, spare: Pointer, work: Workspace) -> None:
    passes.clear(final, 2 * program.size)
    state, scale, spare_is_clear = final, splat(1), False
    state[0] = splat(1)
    for row in program.passes:
        if row.rotations:
            scale = passes.rotate(state, state, scale, row, program.masks, work)
            continue
        if row.permutes and not spare_is_clear:
            passes.clear(spare, 2 * program.size)
            spare_is_clear = True
        passes.walk(state, spare if row.permutes else state, scale, row, program.masks, work)
        scale = splat(1)
        if row.permutes:
            state, spare = spare, state
    passes.rescale(state, final, 2 * program.size, scale)


@inner
def _backward(program: Program, vectors: Any, spares: Any, work: Workspace) -> None:
    scale = splat(1)
    for position in range(len(program.passes) - 1, -1, -1):
        row = program.passes[position]
        if row.rotations:
            scale = passes.unrotate(vectors[0], vectors[1], scale, row, program.masks, work)
            continue
        passes.unwalk(vectors, spares if row.permutes else vectors, scale, row, program.masks, work)
        scale = splat(1)
        if row.permutes:
            vectors, spares = spares, vectors


@inner
def _angles(program: Program, values: np.ndarray, angles: np.ndarray) -> None:
    for slot in range(len(program.constants)):
        for lane in range(LANES):
            angles[slot * LANES + lane] = program.constants[slot]
    for term in range(len(program.term_slots)):
        start, column = np.uint64(program.term_slots[term] * LANES), program.term_columns[term]
        coefficient = program.term_coefficients[term]
        for lane in range(len(values)):
            angles[start + np.uint64(lane)] += coefficient * values[lane, np.uint64(column)]


@inner
def _chain_rule(program: Program, derivatives: np.ndarray, gradient: np.ndarray) -> None:
    for term in range(len(program.term_slots)):
        start, column = np.uint64(program.term_slots[term] * LANES), program.term_columns[term]
        coefficient = program.term_coefficients[term]
        for lane in range(len(gradient)):
            gradient[lane, np.uint64(column)] += coefficient * derivatives[start + np.uint64(lane)]


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, fastmath={"contract"})
def _cos_and_sin(angles: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> None:
    """By series at half the angle. This vectorises; libm would take as long as the gates."""
    for i in range(len(angles)):
        turns = angles[i] * (0.5 / math.pi)
        half = (turns - np.rint(turns)) * math.pi
        square, c, s = half * half, 0.0, 0.0
        for k in range(len(_COS_SERIES)):
            c, s = c * square + _COS_SERIES[k], s * square + _SIN_SERIES[k]
        s *= half
        cosine = (c - s) * (c + s)
        cos[i] = _SMALLEST_COSINE if abs(cosine) < _SMALLEST_COSINE else cosine
        sin[i] = 2 * s * c


@inner
def _out_of_lanes(lanes: np.ndarray, rows: np.ndarray) -> None:
    for start in range(0, rows.shape[1], 64):
        for lane in range(len(rows)):
            for column in range(start, min(start + 64, rows.shape[1])):
                rows[lane, np.uint64(column)] = lanes[np.uint64(column * LANES + lane)]


@inner
def _into_lanes(rows: np.ndarray, lanes: np.ndarray) -> None:
    for column in range(rows.shape[1]):
        for lane in range(LANES):
            lanes[column * LANES + lane] = rows[lane, column] if lane < len(rows) else 0

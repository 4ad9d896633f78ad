"""Run a program on a batch: blocks of `LANES` events, shared out among threads."""

import math
import threading
from typing import Any, NamedTuple

import numba
import numpy as np
import torch

from qrmm.circuits.simulator import load_passes, rotation_passes, walk_passes
from qrmm.circuits.simulator.lanes import ALIGNMENT, LANES, Pointer, advance, pointer_to, splat
from qrmm.circuits.simulator.program import Program
from qrmm.circuits.simulator.workspace import INNER, TABLE, Pair, Workspace, clear, inner, rescale

SCRATCH_BYTES = 2**30  # for all threads together
KEPT_STATE_BYTES = 2**24  # above this, going back computes the final states again
_MIN_WORK_PER_THREAD = 15_000  # in the schedule's units of cost
_SLACK = ALIGNMENT // 4  # floats that let a buffer be aligned
_SMALLEST_COSINE = np.float32(1e-7)  # keeps the tangents finite
# Buffers a power of two apart would compete for the same cache sets.
_PADDING = 1024 // (4 * LANES)
_SIN_SERIES = tuple(np.float32((-1) ** k / math.factorial(2 * k + 1)) for k in range(6, -1, -1))
_COS_SERIES = tuple(np.float32((-1) ** k / math.factorial(2 * k)) for k in range(6, -1, -1))

# Numba's fallback thread pool aborts if two threads enter it.
_pool_lock = threading.Lock()


class Job(NamedTuple):
    """The arrays of one call. An empty one is not wanted."""

    values: np.ndarray  # (events, columns) float64
    # (events, n_results) float32. Going back, it holds the loss's derivatives with respect to them.
    results: np.ndarray
    kept: np.ndarray  # final states, block by block
    gradient: np.ndarray  # like `values`, but float32; asking for it makes the call go back


NO_GRADIENT = np.empty((0, 0), np.float32)
NOT_KEPT = np.empty(0, np.float32)


def room_for_states(program: Program, n_events: int) -> np.ndarray:
    floats = -(-n_events // LANES) * LANES * 2 * program.total_size
    return np.empty(floats + _SLACK, np.float32) if 4 * floats <= KEPT_STATE_BYTES else NOT_KEPT


def execute(program: Program, job: Job) -> None:
    """Uses as many threads as torch does, if the work and the memory limit allow."""
    blocks, backward = -(-len(job.values) // LANES), job.gradient.size > 0
    vectors = (4 if backward else 2) * (2 * program.size + _PADDING)
    floats = (vectors + 6 * TABLE + 4 * len(program.masks) + program.n_results + 1) * LANES + _SLACK
    torch_threads = torch.get_num_threads()
    work = int(blocks * program.cost * (2 if backward else 1))
    workers = min(
        torch_threads, blocks, SCRATCH_BYTES // (4 * floats), work // _MIN_WORK_PER_THREAD
    )
    if workers <= 1:
        _run_blocks(program, job, np.empty(floats, np.float32), 0, blocks)
        return
    with _pool_lock:
        _run_parallel(program, job, np.empty((workers, floats), np.float32), blocks)
    if torch.get_num_threads() != torch_threads:
        # Starting Numba's pool resets the OpenMP thread count that it shares with torch.
        torch.set_num_threads(torch_threads)


@numba.njit(cache=True, nogil=True, parallel=True)
def _run_parallel(program: Program, job: Job, scratch: np.ndarray, blocks: int) -> None:
    workers = len(scratch)
    for worker in numba.prange(workers):
        w = np.int64(worker)
        _run_blocks(program, job, scratch[w], blocks * w // workers, blocks * (w + 1) // workers)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _run_blocks(program: Program, job: Job, scratch: np.ndarray, first: int, stop: int) -> None:
    # Scratch holds, in units of LANES floats: tables, four numbers a slot, results, then vectors.
    scratch, slots = scratch[_misalignment(scratch) :], len(program.masks)
    at_results = 6 * TABLE + 4 * slots
    at_vectors, stride = (at_results + program.n_results + 1) // 2 * 2, 2 * program.size + _PADDING
    per_slot = scratch[6 * TABLE * LANES : at_results * LANES].reshape(4, slots * LANES)
    values, cos, sin, derivatives = per_slot[0], per_slot[1], per_slot[2], per_slot[3]
    memory = pointer_to(scratch)
    work = Workspace(
        pointer_to(values),
        pointer_to(cos),
        pointer_to(sin),
        pointer_to(derivatives),
        memory,
        advance(memory, 4 * TABLE),
    )
    results, lanes = advance(memory, at_results), scratch[at_results * LANES :]
    state, spare = advance(memory, at_vectors), advance(memory, at_vectors + stride)
    adjoint, spare_adjoint = advance(state, 2 * stride), advance(state, 3 * stride)
    angles, backward = np.empty(slots * LANES), job.gradient.size > 0
    all_kept = pointer_to(job.kept[_misalignment(job.kept) :])

    for block in range(first, stop):
        events = slice(block * LANES, (block + 1) * LANES)
        kept = advance(all_kept, block * 2 * program.total_size)
        _angles(program, job.values[events], angles)
        _cos_and_sin(angles, values, cos, sin)
        if backward:
            _into_lanes(job.results[events], lanes)
        for part in program.parts:
            length, readouts = 2 * part.amplitudes, program.passes[part.readouts : part.stop]
            if backward and job.kept.size:
                rescale(kept, state, length, splat(1))
            else:
                final = kept if job.kept.size else state
                _forward(program, part, (state, spare), final, work)
            if backward:
                _seed(program, readouts, (state, adjoint), length, results, work)
                _backward(program, part, (state, adjoint), (spare, spare_adjoint), work)
            else:
                _read(program, readouts, kept if job.kept.size else state, length, results, work)
            kept = advance(kept, length)
        if backward:
            _chain_rule(program, derivatives, job.gradient[events])
        else:
            _out_of_lanes(lanes, job.results[events])


@inner
def _misalignment(array: np.ndarray) -> int:
    """How many floats to skip."""
    return int(-np.int64(array.ctypes.data) % ALIGNMENT // 4)


@inner
def _forward(program: Program, part: Any, buffers: Pair, final: Pointer, work: Workspace) -> None:
    state, spare = buffers
    clear(state, 2 * part.amplitudes)
    state[0], scale, spare_is_clear = splat(1), splat(1), False
    for position in range(part.start, part.readouts):
        row = program.passes[position]
        if row.rotations:
            scale = rotation_passes.rotate(state, state, scale, row, program.masks, work)
        elif row.loads:
            load_passes.load(state, row, program.masks, work)
        else:
            if row.permutes and not spare_is_clear:
                clear(spare, 2 * part.amplitudes)
                spare_is_clear = True
            walk_passes.walk(
                state, spare if row.permutes else state, scale, row, program.masks, work
            )
            scale = splat(1)
            if row.permutes:
                state, spare = spare, state
    rescale(state, final, 2 * part.amplitudes, scale)


@inner
def _backward(program: Program, part: Any, vectors: Pair, spares: Pair, work: Workspace) -> None:
    scale = splat(1)
    for position in range(part.readouts - 1, part.start - 1, -1):
        row = program.passes[position]
        if row.rotations:
            scale = rotation_passes.unrotate(
                vectors[0], vectors[1], scale, row, program.masks, work
            )
        elif row.loads:
            load_passes.unload(vectors[1], scale, row, program.masks, work)
        else:
            results = spares if row.permutes else vectors
            walk_passes.unwalk(vectors, results, scale, row, program.masks, work)
            scale = splat(1)
            if row.permutes:
                vectors, spares = spares, vectors


@inner
def _read(
    program: Program, readouts: Any, state: Pointer, length: int, results: Pointer, work: Workspace
) -> None:
    """Without readouts, the result is the state."""
    if not len(readouts):
        rescale(state, results, length, splat(1))
    for row in readouts:
        if row.outcomes:
            walk_passes.read_outcomes(state, row, results)
        else:
            walk_passes.read_out(state, row, program.readout_masks, work.sums, results)


@inner
def _seed(
    program: Program, readouts: Any, vectors: Pair, length: int, upstream: Pointer, work: Workspace
) -> None:
    state, adjoint = vectors
    if len(readouts):
        clear(adjoint, length)
    else:
        rescale(upstream, adjoint, length, splat(1))
    for row in readouts:
        if row.outcomes:
            walk_passes.seed_from_outcomes(state, adjoint, row, upstream)
        else:
            walk_passes.seed_adjoint(
                state, adjoint, row, program.readout_masks, work.sums, upstream
            )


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


@numba.njit(**INNER, fastmath={"contract"})
def _cos_and_sin(angles: np.ndarray, values: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> None:
    """By series within ±π/2. This vectorises; libm would take as long as the gates."""
    for i in range(len(angles)):
        half_turns = angles[i] * (1 / math.pi)
        whole = np.rint(half_turns)
        sign = 1 - 2 * abs(whole - 2 * np.rint(whole / 2))
        values[i], cos[i], sin[i] = angles[i], sign, (half_turns - whole) * math.pi
    for i in range(len(angles)):
        sign, rest = cos[i], sin[i]
        square, c, s = rest * rest, _COS_SERIES[0], _SIN_SERIES[0]
        for k in range(1, len(_COS_SERIES)):
            c, s = c * square + _COS_SERIES[k], s * square + _SIN_SERIES[k]
        cos[i], sin[i] = sign * max(c, _SMALLEST_COSINE), sign * s * rest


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

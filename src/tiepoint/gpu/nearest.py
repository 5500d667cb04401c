"""Exact nearest neighbours on tensor cores, with the ratio and mutual tests, for many pairs at once.

The products are the cheap part: keeping the best two costs more. So each row keeps only its best in every
tile of columns, and its best in every lane of the tiles. The second nearest differs from the nearest in
tile or in lane, so it is the better of the second tile and the second lane.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import triton.language as tl

from tiepoint.compute.buffers import round_up
from tiepoint.core.errors import TiepointError, check_range
from tiepoint.core.features import Features
from tiepoint.core.matches import Matches
from tiepoint.gpu.features import DeviceFeatures, tensors_of
from tiepoint.gpu.kernel import WorkingOn, kernel, power_of_two, upload
from tiepoint.gpu.stages.orientation import FIELDS
from tiepoint.matching.nearest import Nearest
from tiepoint.roles import Matcher

PAIRS_AT_ONCE = 64
_SEARCH = {"ROWS": 64, "COLUMNS": 128, "STAGES": 3, "num_warps": 4}
_WIDE_SEARCH = {"ROWS": 64, "COLUMNS": 32, "STAGES": 2, "num_warps": 4}  # for over 128 values
_MOST_VALUES = {"l2": 256, "hamming": 512}  # more would overflow a key, or a program's memory
_ENCODED, _DECIDED = 32, 256
# A key is 2 q·t - |t|², which is greatest for the nearest t, and then seven bits that favour the first.
_SHIFT, _LOW, _NONE = tl.constexpr(7), tl.constexpr(127), tl.constexpr(-(2**31))


@dataclass(frozen=True)
class DeviceNearest(Matcher):
    """`Nearest` on a device, with the same results."""

    name = "nearest"
    separation: float
    device: torch.device

    @classmethod
    def of(cls, matcher: Any, device: torch.device) -> "DeviceNearest":
        """Refuses any other matcher."""
        if type(matcher) is not Nearest:
            raise TiepointError(f"the matcher {matcher.name} cannot run on the GPU, which has only nearest")
        return cls(matcher.separation, device)

    def match(
        self, a: Features, b: Features, *, ratio: float, mutual: bool, images: object = None
    ) -> Matches:
        return next(self.match_all([(a, b)], ratio=ratio, mutual=mutual))

    def match_all(
        self, pairs: Iterable[tuple[Features, Features]], *, ratio: float, mutual: bool
    ) -> Iterator[Matches]:
        """The matches of each pair. The device searches one batch while the caller uses the one before."""
        remaining = iter(pairs)
        ready: Iterable[Matches] = ()
        while batch := list(itertools.islice(remaining, PAIRS_AT_ONCE)):
            partners, scores = self.search(batch, ratio=ratio, mutual=mutual)
            yield from ready
            ready = _fetch(partners, scores)
        yield from ready

    def search(
        self, pairs: Sequence[tuple[Features, Features]], *, ratio: float, mutual: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """(pairs, N) each: the partner in b of every feature of a, or -1, and its score. Nothing waits."""
        check_range("ratio", ratio, 0, 1, above=True)
        sets = {id(side): side for pair in pairs for side in pair}
        values, packed = _common_form(list(sets.values()))
        numbers = dict(zip(sets, itertools.count()))
        with WorkingOn(self.device):
            tensors = [tensors_of(side, self.device) for side in sets.values()]
            # One copy tells the kernels where every set lies, so the sets need no launch each.
            listed = [(rows.data_ptr(), keypoints.data_ptr(), len(rows)) for keypoints, rows in tensors]
            table = upload(listed, np.int64, self.device)
            jobs = upload([[numbers[id(side)] for side in pair] for pair in pairs], np.int32, self.device)
            capacity = round_up(max(*(count for *_, count in listed), 1), _DECIDED)
            width = max(power_of_two(values), 128)

            codes = jobs.new_empty((len(sets), capacity, width), dtype=torch.int8)
            biases = jobs.new_empty((len(sets), capacity))
            places = jobs.new_empty((len(sets), 2, capacity), dtype=torch.float32)
            _encode[capacity // _ENCODED, len(sets)](
                table, codes, biases, places, capacity, values, packed, width, _ENCODED
            )
            found = jobs.new_empty((len(pairs), 2, 3, capacity))
            shape = _SEARCH if width == 128 else _WIDE_SEARCH
            for apart in (False, True) if self.separation else (False,):
                _search[capacity // shape["ROWS"], 2 if mutual else 1, len(pairs)](
                    *(table, jobs, codes, biases, places, found, capacity, float(self.separation) ** 2),
                    *(apart, width),
                    **shape,
                )
            limit = jobs.new_full((1,), ratio if ratio < 1 else np.inf, dtype=torch.float64)
            partners = jobs.new_empty((len(pairs), capacity))
            scores = torch.empty_like(partners, dtype=torch.float32)
            _decide[capacity // _DECIDED, len(pairs)](
                *(table, jobs, found, limit, partners, scores, capacity),
                *(int(bool(mutual)), int(pairs[0][0].metric == "l2"), _DECIDED),
            )
        return partners, scores


def _common_form(sets: Sequence[Features]) -> tuple[int, bool]:
    """The length of the descriptors, and whether they are bits packed in bytes."""
    forms = {
        (side.metric, str(rows.dtype).removeprefix("torch."), rows.shape[1])
        for side in sets
        for rows in [side.tensors.descriptors if isinstance(side, DeviceFeatures) else side.descriptors]
    }
    if len(forms) > 1:
        listed = " and ".join(f"{width} × {kind} ({metric})" for metric, kind, width in sorted(forms))
        raise TiepointError(f"cannot match descriptors of different kinds: {listed}")
    ((metric, kind, width),) = forms
    packed = metric == "hamming" and kind == "uint8"
    if kind not in ("uint8", "bool") or not 0 < width * (8 if packed else 1) <= _MOST_VALUES[metric]:
        raise TiepointError(
            f"the GPU matches up to {_MOST_VALUES['l2']} uint8 values or {_MOST_VALUES['hamming']} bits,"
            f" not {width} × {kind}"
        )
    return width * (8 if packed else 1), packed


def _fetch(partners: torch.Tensor, scores: torch.Tensor) -> Iterator[Matches]:
    """Copies only the matches to the host, at once, and makes each pair's result when it is asked for."""
    pair, row = (partners >= 0).nonzero(as_tuple=True)
    columns = torch.stack([pair.int(), row.int(), partners[pair, row], scores[pair, row].view(torch.int32)])
    landing = torch.empty(columns.shape, dtype=torch.int32, device="cpu", pin_memory=columns.is_cuda)
    pairs, rows, others, bits = landing.copy_(columns).numpy()
    starts = np.searchsorted(pairs, np.arange(len(partners) + 1, dtype=np.int32)).tolist()
    return (
        Matches(np.stack([rows[start:stop], others[start:stop]], 1), bits[start:stop].view(np.float32))
        for start, stop in itertools.pairwise(starts)
    )


@kernel
def _encode(
    table: tl.tensor,
    codes: tl.tensor,
    biases: tl.tensor,
    places: tl.tensor,
    capacity: tl.int32,
    VALUES: tl.constexpr,
    PACKED: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Pads a set to `capacity` rows of signed bytes, and gives each row its part of a key."""
    number, row = tl.program_id(1).to(tl.int64), tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    source = tl.load(table + 3 * number).to(tl.pointer_type(tl.uint8))
    keypoints = tl.load(table + 3 * number + 1).to(tl.pointer_type(tl.float32))
    there, k = row < tl.load(table + 3 * number + 2), tl.arange(0, WIDTH)[None, :]
    inside = there[:, None] & (k < VALUES)
    if PACKED:  # the squared distance between zeros and ones is Hamming's
        values = (
            tl.load(source + row[:, None] * (VALUES // 8) + k // 8, inside, 0).to(tl.int32) >> k % 8
        ) & 1
    else:  # less 128; ptxas 12.8 gets the subtraction wrong where it pairs padding with data
        values = (tl.load(source + row[:, None] * VALUES + k, inside, 128) ^ 128).to(tl.int8).to(tl.int32)
    at = number * capacity + row
    tl.store(codes + at[:, None] * WIDTH + k, values.to(tl.int8))
    tl.store(biases + at, tl.where(there, (-tl.sum(values * values, 1) << _SHIFT) + (~row & _LOW), _NONE))
    for axis in tl.static_range(2):
        tl.store(
            places + (2 * number + axis) * capacity + row,
            tl.load(keypoints + row * FIELDS + axis, there, 0.0),
        )


@kernel
def _search(
    table: tl.tensor,
    jobs: tl.tensor,
    codes: tl.tensor,
    biases: tl.tensor,
    places: tl.tensor,
    found: tl.tensor,
    capacity: tl.int32,
    reach: tl.float32,
    APART: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """Finds each row's nearest, and its squared distances to that and to its rival; -1 for no rival.

    With `APART` it finds only the rival again, among targets whose squared distance in the image from the
    nearest is at least `reach`.
    """
    job = 2 * tl.program_id(2) + tl.program_id(1)
    own, other = tl.load(jobs + job).to(tl.int64), tl.load(jobs + (job ^ 1)).to(tl.int64)
    if tl.program_id(0) * ROWS >= tl.load(table + 3 * own + 2):
        return
    capacity = capacity // 128 * 128  # shows the compiler that every set is aligned
    row, lane, k = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLUMNS), tl.arange(0, WIDTH)
    found += job.to(tl.int64) * 3 * capacity + row
    queries = tl.load(codes + own * capacity * WIDTH + (row[:, None] * WIDTH + k[None, :]))
    norms = -(tl.load(biases + own * capacity + row) >> _SHIFT)
    codes += other * capacity * WIDTH
    biases += other * capacity
    places += other * 2 * capacity
    if APART:
        nearest = tl.load(found)
        x, y = tl.load(places + nearest)[:, None], tl.load(places + capacity + nearest)[:, None]
    lanes = tl.full((ROWS, COLUMNS), _NONE, tl.int32)
    best, tile = tl.full((ROWS,), _NONE, tl.int32), tl.full((ROWS,), 0, tl.int32)
    second = best
    for start in tl.range(0, tl.load(table + 3 * other + 2).to(tl.int32), COLUMNS, num_stages=STAGES):
        column = start + lane
        products = tl.dot(
            queries, tl.load(codes + (column[None, :] * WIDTH + k[:, None])), out_dtype=tl.int32
        )
        keys = (products << (_SHIFT + 1)) + tl.load(biases + column)[None, :]
        if APART:
            dx, dy = tl.load(places + column)[None, :] - x, tl.load(places + capacity + column)[None, :] - y
            second = tl.maximum(second, tl.max(tl.where(dx * dx + dy * dy < reach, _NONE, keys), 1))
        else:
            lanes, top = tl.maximum(lanes, keys), tl.max(keys, 1)
            second, better = tl.maximum(second, tl.minimum(best, top)), top > (best | _LOW)
            best, tile = tl.where(better, top, best), tl.where(better, start, tile)
    if not APART:
        nearest = tl.where(best == _NONE, 0, (tile & ~_LOW) + (~best & _LOW))
        second = tl.maximum(
            second, tl.max(tl.where(lane[None, :] == nearest[:, None] % COLUMNS, _NONE, lanes), 1)
        )
        tl.store(found, nearest)
        tl.store(found + capacity, norms - (best >> _SHIFT))
    tl.store(found + 2 * capacity, tl.where(second == _NONE, -1, norms - (second >> _SHIFT)))


@kernel
def _ratio(found: tl.tensor, capacity: tl.int32, live: tl.tensor, root: tl.int32) -> tl.tensor:
    """The distance ratio, in double precision, so that every decision is the CPU's."""
    distance, rival = tl.load(found + capacity, live, 0), tl.load(found + 2 * capacity, live, -1)
    near, far = distance.to(tl.float64), tl.maximum(rival, 1).to(tl.float64)
    ratio = tl.where(root != 0, tl.sqrt(near), near) / tl.where(root != 0, tl.sqrt(far), far)
    return tl.where(rival > 0, ratio, (rival == 0).to(tl.float64))


@kernel
def _decide(
    table: tl.tensor,
    jobs: tl.tensor,
    found: tl.tensor,
    limit: tl.tensor,
    partners: tl.tensor,
    scores: tl.tensor,
    capacity: tl.int32,
    mutual: tl.int32,
    root: tl.int32,
    ROWS: tl.constexpr,
) -> None:
    pair, row = tl.program_id(1).to(tl.int64), tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    rows = tl.load(table + 3 * tl.load(jobs + 2 * pair) + 2)
    live = row < tl.where(tl.load(table + 3 * tl.load(jobs + 2 * pair + 1) + 2) > 0, rows, 0)
    forward = found + pair * 6 * capacity
    partner = tl.load(forward + row, live, 0)
    worst = _ratio(forward + row, capacity, live, root)
    if mutual != 0:
        backward = forward + 3 * capacity + partner
        live &= tl.load(backward, live, -1) == row
        worst = tl.maximum(worst, _ratio(backward, capacity, live, root))
    tl.store(partners + pair * capacity + row, tl.where(live & (worst < tl.load(limit)), partner, -1))
    tl.store(scores + pair * capacity + row, (1 - worst).to(tl.float32))

"""What kernels need for arrays of floats and numba does not offer: views and exact SIMD sums."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from pipeline.native.jit import inline, intrinsic, routine
from pipeline.records import Floats, Ints

_BLOCK = 32  # features that are summed before a look at the limit
_LANES = 8
_CACHE_LINE = 64


def aligned(source: NDArray[Any], at: int = 0) -> NDArray[Any]:
    """A copy whose byte `at` begins a cache line. Sums that straddle lines take 70% longer."""
    room = np.empty(source.nbytes + _CACHE_LINE, np.uint8)
    start = -(room.ctypes.data + at) % _CACHE_LINE
    placed = room[start : start + source.nbytes].view(source.dtype).reshape(source.shape)
    placed[...] = source
    return placed


def _part_of(_context: Any, row: Any, _offset: Any, shape: Any, dtype: Any) -> Any:
    part = types.Array(dtype.dtype, len(shape), "C")

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        start = context.make_array(row)(context, builder, arguments[0]).data
        address = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [arguments[1]])
        lengths = cgutils.unpack_tuple(builder, arguments[2])
        strides = [cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(part.dtype)))]
        for length in lengths[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        view = context.make_array(part)(context, builder)
        data = builder.bitcast(address, view.data.type)
        context.populate_array(
            view, data=data, shape=lengths, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return view._getvalue()

    return part(row, types.intp, types.UniTuple(types.intp, len(shape)), dtype), generate


@intrinsic(_part_of)
def part_of(row: Ints, offset: int, shape: tuple[int, ...], dtype: Any) -> Any:
    """A view of `row` from a byte offset, with its own shape and type. It owns no memory."""
    has_attributes = (np.record, dtype) if np.dtype(dtype).names else dtype
    return np.ndarray(shape, has_attributes, row, offset)


def _sum_of_squares(length: int) -> Callable[[Floats, Floats, int, int], float]:
    """Σ (a - b)² over `count` runs of `length` features from `start`; at least one run.

    The compiler may not reorder a sum, and so cannot vectorise one. This spells out a fixed order
    that is fast, and that gives the same bits on every processor.
    """
    lanes, index = min(length, _LANES), ir.IntType(64)
    vector = ir.VectorType(ir.DoubleType(), lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def load(side: int, at: Any) -> Any:
            array = context.make_array(signature.args[side])(context, builder, arguments[side])
            address = builder.bitcast(builder.gep(array.data, [at]), vector.as_pointer())
            return builder.load(address, align=8)

        def add_pairwise(terms: list[Any]) -> Any:
            if len(terms) == 1:
                return terms[0]
            return builder.fadd(add_pairwise(terms[::2]), add_pairwise(terms[1::2]))

        def squares(run: Any) -> Any:
            start = builder.add(arguments[2], builder.mul(run, index(length)))
            places = [builder.add(start, index(offset)) for offset in range(0, length, lanes)]
            gaps = [builder.fsub(load(0, at), load(1, at)) for at in places]
            return add_pairwise([builder.fmul(gap, gap) for gap in gaps])

        def lanes_of(sums: Any, chosen: range) -> Any:
            mask = ir.VectorType(ir.IntType(32), len(chosen))(list(chosen))
            return builder.shuffle_vector(sums, sums, mask)

        total = cgutils.alloca_once(builder, vector)
        builder.store(squares(index(0)), total)
        with cgutils.for_range(builder, arguments[3], start=index(1)) as run:
            builder.store(builder.fadd(builder.load(total), squares(run.index)), total)
        sums = builder.load(total)
        while half := sums.type.count // 2:
            sums = builder.fadd(lanes_of(sums, range(half)), lanes_of(sums, range(half, 2 * half)))
        return builder.extract_element(sums, index(0))

    def declare(_context: Any, a: Any, b: Any, _start: Any, _count: Any) -> Any:
        signature = types.float64(a, b, types.intp, types.intp)
        return (signature, generate) if a.is_c_contig & b.is_c_contig else None

    @intrinsic(declare)
    def sum_of_squares(a: Floats, b: Floats, start: int, count: int) -> Any:
        def halves(terms: Any) -> Any:
            return terms[0] if len(terms) == 1 else halves(terms[::2]) + halves(terms[1::2])

        gaps = (a - b)[start : start + count * length].reshape(count, -1, lanes)
        return halves(sum(map(halves, gaps * gaps)))

    return sum_of_squares


_squares_of_blocks = _sum_of_squares(_BLOCK)
_squares_of_fours = _sum_of_squares(4)


@inline
def squared_distance(a: Floats, b: Floats, limit: float) -> float:
    """Exact up to `limit`; past it, any value above `limit`."""
    blocks, fours, rest = len(a) // _BLOCK, len(a) % _BLOCK // 4, len(a) % 4
    total = _squares_of_blocks(a, b, 0, 1) if blocks else 0.0
    if blocks > 1:
        if total > limit:
            return total
        total += _squares_of_blocks(a, b, _BLOCK, blocks - 1)
    if fours:
        total += _squares_of_fours(a, b, blocks * _BLOCK, fours)
    for back in range(1, 4):
        if back <= rest:
            gap = a[len(a) - back] - b[len(a) - back]
            total += gap * gap
    return total


@routine
def separation(a: Floats, b: Floats) -> float:
    """The squared distance, for code that is not worth a copy of its own."""
    return squared_distance(a, b, np.inf)


@inline
def nearest(point: Floats, centres: Floats, count: int) -> tuple[int, float]:
    """The nearest of the first `count` centres, the lowest on a tie, and its squared distance."""
    best, least = 0, np.inf
    if len(point) >= 2 * _BLOCK:
        # A good first guess lets most of the other sums be abandoned early.
        for index in range(count):
            squared = _squares_of_blocks(point, centres[index], 0, 1)
            if squared < least:
                best, least = index, squared
        least = separation(point, centres[best]) if count else np.inf
        for index in range(count):
            if index != best:
                squared = squared_distance(point, centres[index], least)
                if squared < least or (squared == least and index < best):
                    best, least = index, squared
        return best, least
    for index in range(count):
        squared = squared_distance(point, centres[index], np.inf)
        if squared < least:
            best, least = index, squared
    return best, least


@inline
def move(point: Floats, target: Floats, share: float) -> None:
    for feature in range(len(point)):
        point[feature] += share * (target[feature] - point[feature])


@inline
def copy(destination: NDArray[Any], source: NDArray[Any]) -> None:
    for feature in range(len(source)):
        destination[feature] = source[feature]


@inline
def uniform(stream: int, draw: int) -> float:
    """The draw-th number in [0, 1) of a stream: SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = np.uint64(np.int64(stream)) + np.uint64(np.int64(draw)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    share: float = np.float64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
    return share

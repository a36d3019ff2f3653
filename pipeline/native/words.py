"""What the JSON scanner and writer need from the processor, and numba does not offer."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from pipeline.native.jit import intrinsic
from pipeline.records import Bytes

Word = Any  # np.uint64, which numba widens to a float if it meets a signed integer
U = np.uint64

LOWEST_POWER = -310


def _leading_bits(power: int) -> tuple[int, int]:
    value: int = 10**power << 128 if power >= 0 else (1 << 1200) // 10**-power
    return divmod(value >> (value.bit_length() - 128), 2**64)


# The first 128 bits of each power of ten, rounded down, as a high and a low word.
POWERS = np.array([_leading_bits(power) for power in range(LOWEST_POWER, 330)], np.uint64)


def _multiply(_context: Any, _left: Any, _right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        halves = [builder.lshr(product, wide(64)), product]
        words = [builder.trunc(half, word) for half in halves]
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), generate


def _leading_zeros(_context: Any, _word: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate


def _word_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())


def _load(_context: Any, array: Any, _at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_word_at(context, builder, signature, arguments), align=1)

    return types.uint64(array, types.int64), generate


def _store(_context: Any, array: Any, _at: Any, _word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _word_at(context, builder, signature, arguments), align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.uint64), generate


@intrinsic(_multiply)
def multiply(left: Word, right: Word) -> tuple[Word, Word]:
    """The high and low words of a product."""
    return U(int(left) * int(right) >> 64), left * right


@intrinsic(_leading_zeros)
def leading_zeros(word: Word) -> int:
    return 64 - int(word).bit_length()


@intrinsic(_load)
def load(array: Bytes, at: int) -> Word:
    """Eight bytes at once, the first in the lowest place. The array must hold all eight."""
    return array[at : at + 8].view("<u8")[0]


@intrinsic(_store)
def store(array: Bytes, at: int, word: Word) -> None:
    array[at : at + 8].view("<u8")[0] = word

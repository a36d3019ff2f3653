"""What the JSON scanner and writer need from the processor, and numba does not offer."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64, void

from pipeline.native.jit import intrinsic
from pipeline.records import Bytes

Word = Any  # np.uint64, which numba widens to a float if it meets a signed integer
U = np.uint64
_WORD, _WIDE = ir.IntType(64), ir.IntType(128)


def _multiply(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    product = builder.mul(*(builder.zext(argument, _WIDE) for argument in arguments))
    words = [builder.trunc(half, _WORD) for half in (builder.lshr(product, _WIDE(64)), product)]
    return context.make_tuple(builder, signature.return_type, words)


def _leading_zeros(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.ctlz(arguments[0], ir.IntType(1)(0))


def _load_or_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, at, *word = arguments
    data = context.make_array(signature.args[0])(context, builder, array).data
    address = builder.bitcast(builder.gep(data, [at]), _WORD.as_pointer())
    if word:
        builder.store(*word, address, align=1)
    return context.get_dummy_value() if word else builder.load(address, align=1)


@intrinsic(lambda _, left, right: (types.UniTuple(uint64, 2)(uint64, uint64), _multiply))
def multiply(left: Word, right: Word) -> tuple[Word, Word]:
    """The high and low words of a product."""
    return U(int(left) * int(right) >> 64), left * right


@intrinsic(lambda _, word: (int64(uint64), _leading_zeros))
def leading_zeros(word: Word) -> int:
    return 64 - int(word).bit_length()


@intrinsic(lambda _, array, at: (uint64(array, int64), _load_or_store))
def load(array: Bytes, at: int) -> Word:
    """Eight bytes at once, the first in the lowest place. The array must hold all eight."""
    return array[at : at + 8].view("<u8")[0]


@intrinsic(lambda _, array, at, word: (void(array, int64, uint64), _load_or_store))
def store(array: Bytes, at: int, word: Word) -> None:
    array[at : at + 8].view("<u8")[0] = word

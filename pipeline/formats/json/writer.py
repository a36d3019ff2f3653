"""A compiled writer of JSON results, with each float in the fewest digits that read back as it.

Most steps store eight bytes at once and then move on by fewer, so the output needs spare room.
"""

from typing import Any

import numpy as np

from pipeline.formats.json.powers import LOWEST_POWER, POWERS
from pipeline.native.jit import inline, loop
from pipeline.native.words import U, Word, leading_zeros, load, multiply, store
from pipeline.records import Bytes

NUMBER_BYTES = 32  # the longest number, and spare room
INTEGER, FLOAT, LINE, NOTHING = range(4)  # the kinds of value

_ZEROS = U(0x3030303030303030)
_PACKED_ARRAY, _PACKED_BYTES, _HEADER_BYTES = 0xDD, 0xC6, 5  # MessagePack's array 32 and bin 32
_TENS = np.array([10**power for power in range(20)], np.uint64)
_MINUS, _POINT, _E, _NEWLINE, _ZERO = b"-.e\n0"
_NULL, _NOUGHT, _SMALL = (U(int.from_bytes(x, "little")) for x in (b"null", b"0.0", b"0.000000"))


@inline
def _put(out: Bytes, at: int, text: Bytes, start: int, end: int) -> int:
    store(out, at, load(text, start))  # two words hold most, and spare a loop
    store(out, at + 8, load(text, start + 8))
    while start + 16 < end:
        at, start = at + 8, start + 8
        store(out, at + 8, load(text, start + 8))
    return at + end - start


@inline
def _put_byte(out: Bytes, at: int, byte: int) -> int:
    out[U(at)] = byte
    return at + 1


@inline
def _put_header(out: Bytes, at: int, kind: int, count: int) -> int:
    at = _put_byte(out, at, kind)
    for shift in range(24, -8, -8):
        at = _put_byte(out, at, count >> shift & 0xFF)
    return at


@inline
def _put_line(out: Bytes, at: int, lines: Bytes, start: int) -> tuple[int, int]:
    """Copy the line at `start`. Also returns where the next one starts."""
    while lines[U(start)] != _NEWLINE:
        at, start = _put_byte(out, at, lines[U(start)]), start + 1
    return at, start + 1


@inline
def _eight_digits(value: Word) -> Word:
    """A digit in each byte, the first in the lowest, split by halves in all lanes at once."""
    high = value // U(10_000)
    word = high | (value - high * U(10_000)) << U(32)
    high = (word * U(10_486) >> U(20)) & U(0x0000007F0000007F)  # each lane // 100
    word = high | (word - high * U(100)) << U(16)
    high = (word * U(103) >> U(10)) & U(0x000F000F000F000F)  # each lane // 10
    return high | (word - high * U(10)) << U(8)


@inline
def _count_digits(value: Word) -> int:
    guess = (64 - leading_zeros(value | U(1))) * 1233 >> 12  # 1233/2^12 is log10(2)
    return guess + 1 if value | U(1) >= _TENS[U(guess)] else guess


@loop
def _put_integer(out: Bytes, at: int, number: int) -> int:
    if number < 0:
        at = _put_byte(out, at, _MINUS)
    value = U(abs(number))
    count = _count_digits(value)
    if count <= 8:
        store(out, at, (_eight_digits(value) | _ZEROS) >> U(64 - 8 * count))
    else:
        for index in range(count - 1, -1, -1):
            out[U(at + index)] = U(_ZERO) + value % U(10)
            value //= U(10)
    return at + count


@inline
def _scaled(high: Word, low: Word, value: Word) -> Word:
    """The top word of (high, low) × value, made odd if anything is lost."""
    carry, _ = multiply(low, value)
    top, middle = multiply(high, value)
    middle += carry
    return (top + U(middle < carry)) | U(middle > U(1))


@inline
def _shortest(bits: Word) -> tuple[Word, int]:
    """Digits and a power of ten for a positive float.

    After Giulietti, "The Schubfach way to render doubles" (2020). The float, and the ends of the
    interval that rounds to it, are scaled to four times a number of at most 17 digits.
    """
    fraction, biased = bits & U(2**52 - 1), np.int64(bits >> U(52))
    significand = fraction | U(2**52) if biased else fraction
    exponent = (biased if biased else 1) - 1075
    lopsided = fraction == U(0) and biased > 1  # below a power of two, floats are twice as dense
    power = (exponent * 1_262_611 - 524_031 * lopsided) >> 22  # floor(log10(the interval's width))
    shift = U(exponent + (-power * 1_741_647 >> 19) + 1)  # 1741647/2^19 is log2(10)
    high = POWERS[U(-power - LOWEST_POWER), 0]
    low = POWERS[U(-power - LOWEST_POWER), 1] + U(not 0 <= -power <= 55)  # up, unless it is exact
    four, odd = significand << U(2), significand & U(1)
    lower = _scaled(high, low, (four - U(2) + U(lopsided)) << shift) + odd
    value = _scaled(high, low, four << shift)
    upper = _scaled(high, low, (four + U(2)) << shift) - odd

    digits = value >> U(2)
    down, up = lower <= digits * U(4), digits * U(4) + U(4) <= upper
    nearer_up = (value & U(3)) + (digits & U(1)) > U(2)
    longer = digits + U(up if down != up else nearer_up)
    tens = digits // U(10) * U(10)
    down, up = lower <= tens * U(4), tens * U(4) + U(40) <= upper
    return tens + U(10) * U(up) if (down != up) & (digits >= U(10)) else longer, int(power)


@loop
def _put_float(out: Bytes, at: int, number: float) -> int:
    if not 0 < abs(number) < np.inf:
        store(out, at, _NULL if number else _NOUGHT)
        return at + (4 if number else 3)
    if number < 0:
        at = _put_byte(out, at, _MINUS)
    digits, power = _shortest(np.float64(abs(number)).view(np.uint64))
    count = _count_digits(digits)
    whole = count + power  # digits before the point
    digits *= _TENS[U(17 - count)]
    leading = digits // U(10**8)
    first = leading // U(10**8)
    middle = _eight_digits(leading - first * U(10**8))
    last = _eight_digits(digits - leading * U(10**8))
    count = 17 - (leading_zeros(last) >> 3) if last else 9 - (leading_zeros(middle) >> 3)

    small = -5 < whole <= 0
    if small:
        store(out, at, _SMALL)
        at += 2 - whole
    rest = at + 1 if small else at + 2
    out[U(at)], out[U(at + 1)] = U(_ZERO) + first, _POINT
    store(out, rest, middle | _ZEROS)
    store(out, rest + 8, last | _ZEROS)
    if small:
        return at + count
    if 0 < whole <= 16:
        for index in range(at + 1, at + whole):
            out[U(index)], out[U(index + 1)] = out[U(index + 1)], _POINT
        return at + max(count, whole + 1) + 1
    return _put_integer(out, _put_byte(out, at + count + (count > 1), _E), whole - 1)


@loop
def write(count: int, template: Any, values: Any, packed: bool, out: Bytes) -> int:
    """Write a line for each of `count` results, and return the length.

    Each step of the template puts a part of its text, and then a value. The numbers are the bits
    of each field's array in turn. Each field of the kind LINE has a cursor into the lines.
    If `packed`, the results are not lines but the items of a MessagePack array of bytes.
    """
    (steps, text), (numbers, lines, cursors) = template, values
    at = _put_header(out, 0, _PACKED_ARRAY, count) if packed else 0
    for row in range(count):
        first, line = at, 0
        at += _HEADER_BYTES * packed
        for index in range(len(steps)):
            step = steps[index]
            at, kind = _put(out, at, text, step[0], step[1]), step[2]
            place = U(step[3] * count + row * step[4] + step[5])  # earlier fields, rows and columns
            if kind == FLOAT:
                at = _put_float(out, at, U(numbers[place]).view(np.float64))
            elif kind == INTEGER:
                at = _put_integer(out, at, int(U(numbers[place]).view(np.int64)))
            elif kind == LINE:
                at, cursors[line] = _put_line(out, at, lines, cursors[line])
                line += 1
        if packed:
            _put_header(out, first, _PACKED_BYTES, at - first - _HEADER_BYTES)
        else:
            at = _put_byte(out, at, _NEWLINE)
    return at

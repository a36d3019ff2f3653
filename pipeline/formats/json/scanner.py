"""A compiled JSON scanner that reads features straight into an array.

It vouches for a message only if the message is valid and plain. Whatever else it meets, such as a
repeated name or a number of 20 digits, it leaves to the sampler. A zero byte follows each message,
and JSON allows none, so every loop stops there with no check of bounds. A step that fails returns
the position FAILED.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pipeline.formats.documents import FRAME_BYTES
from pipeline.formats.json.powers import LOWEST_POWER, POWERS
from pipeline.limits import MAX_MAGNITUDE, MAX_MESSAGE_BYTES, MAX_NESTING
from pipeline.native.jit import inline, loop
from pipeline.native.words import U, Word, leading_zeros, load, multiply, store
from pipeline.records import Bytes, Floats, Ints

FAILED = -1
# The columns of the table of nodes, which has a row for each prefix of a wanted path. The node
# of every other path is 0, and its row holds only zeros.
COLUMN, WIDTH, EXTRA, INSIDE, SEEN = range(5)
# The columns of the stack, which has a row for each open object or array.
_CLOSER, _PREFIX, _SPAN = range(3)

_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO = b'"\\,:-+.0'
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END, _SPACE, _E, _U = b"{}[] eu"
_TRUE, _FALSE, _NULL, _NAN = (
    U(int.from_bytes(word, "little")) for word in (b"true", b"false", b"null", b"NaN")
)
_ESCAPES = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_SPACES = np.isin(np.arange(256), list(b" \t\n\r"))
_HEX = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])


@inline
def _byte(text: Bytes, at: int) -> int:
    return np.int64(text[U(at)])  # type: ignore[return-value]


@inline
def _skip_space(text: Bytes, at: int) -> int:
    while _SPACES[text[U(at)]]:
        at += 1
    return at


@loop
def _skip_character(text: Bytes, at: int) -> int:
    """An escape, or a character of several bytes, which must be well-formed UTF-8."""
    first, second = _byte(text, at), _byte(text, at + 1)
    if first == _BACKSLASH:
        if second != _U:
            return at + 2 if _ESCAPES[second] else FAILED
        for digit in range(at + 2, at + 6):
            if not _HEX[_byte(text, digit)]:
                return FAILED
        return at + 6
    lowest = 0xA0 if first == 0xE0 else 0x90 if first == 0xF0 else 0x80
    highest = 0x9F if first == 0xED else 0x8F if first == 0xF4 else 0xBF
    if not (0xC2 <= first <= 0xF4 and lowest <= second <= highest):
        return FAILED
    end = at + 2 + (first >= 0xE0) + (first >= 0xF0)
    for following in range(at + 2, end):
        if _byte(text, following) & 0xC0 != 0x80:
            return FAILED
    return end


@inline
def _skip_string(text: Bytes, at: int) -> int:
    """From inside a string to just after its closing quote."""
    while at != FAILED and _byte(text, at) != _QUOTE:
        byte = _byte(text, at)
        plain = _SPACE <= byte < 0x80 and byte != _BACKSLASH
        at = at + 1 if plain else _skip_character(text, at)
    return FAILED if at == FAILED else at + 1


@inline
def _digits(text: Bytes, at: int, value: Word) -> tuple[int, Word]:
    while _ZERO <= _byte(text, at) <= _ZERO + 9:
        value = value * U(10) + U(_byte(text, at) - _ZERO)
        at += 1
    return at, value


@inline
def _many_digits(text: Bytes, at: int, value: Word) -> tuple[int, Word]:
    """Eight at a time while they last, as a fraction often has sixteen."""
    while True:
        word = load(text, at) - U(0x3030303030303030)
        if (word | (word + U(0x7676767676767676))) & U(0x8080808080808080):
            return _digits(text, at, value)
        word = (word * U(10) + (word >> U(8))) & U(0x00FF00FF00FF00FF)
        word = (word * U(100) + (word >> U(16))) & U(0x0000FFFF0000FFFF)
        word = (word * U(10_000) + (word >> U(32))) & U(0xFFFFFFFF)
        value = value * U(100_000_000) + word
        at += 8


@inline
def _to_float(digits: Word, power: int) -> float:
    """The float nearest to digits × 10^power, or infinity if that is too close to call.

    After Lemire, "Number parsing at a gigabyte per second" (2021).
    """
    if power == 0 or digits == U(0):
        return float(digits)
    if digits <= U(2**53) and -22 <= power <= 22:  # both are exact, so there is one rounding
        exact = float(np.int64(digits))
        return exact / _EXACT_POWERS[-power] if power < 0 else exact * _EXACT_POWERS[power]  # type: ignore[no-any-return]
    if not -300 <= power <= 200:
        return math.inf
    shift = leading_zeros(digits)
    digits <<= U(shift)
    high, low = multiply(digits, POWERS[power - LOWEST_POWER, 0])
    carry, _ = multiply(digits, POWERS[power - LOWEST_POWER, 1])
    low += carry
    high += U(low < carry)
    spare = U(10) + (high >> U(63))  # bits of `high` beyond a float's 53
    half = U(1) << (spare - U(1))
    rest = high & (half + half - U(1))
    # The true product is above (high, low) by less than two.
    if (rest == half and low == U(0)) or (rest == half - U(1) and low >= ~U(1)):
        return math.inf
    exponent = (217_706 * power >> 16) + 1075 + np.int64(spare) - shift  # 217706/2^16 is log2(10)
    bits = (U(exponent) << U(52)) + (high >> spare) + U(rest >= half)
    return U(bits).view(np.float64)


@inline
def _number(text: Bytes, at: int) -> tuple[int, float]:
    """The end and the value, which is infinite if only the sampler can tell it."""
    negative = _byte(text, at) == _MINUS
    start = at + negative
    at, digits = _digits(text, start, U(0))
    count, power = at - start, 0
    if not 0 < count < 300 or (count > 1 and _byte(text, start) == _ZERO):
        return FAILED, 0.0
    if _byte(text, at) == _POINT:
        fraction = at + 1
        at, digits = _many_digits(text, fraction, digits)
        if at == fraction:
            return FAILED, 0.0
        count, power = count + at - fraction, fraction - at
        while count > 19 and _byte(text, start) in (_ZERO, _POINT):  # leading zeros add nothing
            count -= _byte(text, start) == _ZERO
            start += 1
    if _byte(text, at) | 0x20 == _E:
        sign = _byte(text, at + 1)
        start = at + 1 + (sign in (_PLUS, _MINUS))
        at, exponent = _digits(text, start, U(0))
        if not 0 < at - start < 10:
            return FAILED, 0.0
        power += int(-np.int64(exponent) if sign == _MINUS else np.int64(exponent))
    value = _to_float(digits, power) if count <= 19 else math.inf
    return at, 0.0 - value if negative else value  # 0 - 0 has no sign, as the sampler wants


@inline
def _scalar(text: Bytes, at: int) -> tuple[int, float]:
    """A number, true, false, null or NaN."""
    if _byte(text, at) < _COLON:
        return _number(text, at)
    word = load(text, at)
    if word & U(2**32 - 1) == _TRUE:
        return at + 4, 1.0
    if word & U(2**40 - 1) == _FALSE:
        return at + 5, 0.0
    if word & U(2**32 - 1) == _NULL:
        return at + 4, math.nan
    return at + 3 if word & U(2**24 - 1) == _NAN else FAILED, math.nan


@inline
def _feature(text: Bytes, at: int, row: Floats, column: int, width: int) -> tuple[int, int]:
    """Read one number or an array of `width`, quoted or not. Also returns how many are present."""
    is_array = _byte(text, at) == _ARRAY
    if not is_array and width != 1:
        return FAILED, 0
    present = 0
    for index in range(width):
        if is_array:
            if index and _byte(text, at) != _COMMA:
                return FAILED, 0
            at = _skip_space(text, at + 1)
        quoted = _byte(text, at) == _QUOTE
        at, value = _scalar(text, at + quoted)
        if at == FAILED or abs(value) > MAX_MAGNITUDE or (quoted and _byte(text, at) != _QUOTE):
            return FAILED, 0
        row[U(column + index)] = value
        present += value == value
        at += quoted
        if is_array:
            at = _skip_space(text, at)
    if is_array and _byte(text, at) != _ARRAY_END:
        return FAILED, 0
    return at + is_array, present


@inline
def _name(
    text: Bytes, at: int, node: int, letters: Bytes, moves: NDArray[np.int32]
) -> tuple[int, int]:
    """Follow a field's name from `node`. Returns where its value begins, and the node reached."""
    if _byte(text, at) != _QUOTE:
        return FAILED, 0
    start = at = at + 1
    special = 0
    while node and _byte(text, at) != _QUOTE:
        byte = _byte(text, at)
        if byte == _BACKSLASH or byte < _SPACE:  # an escape may spell a wanted name
            return FAILED, 0
        node = moves[U(node), letters[U(byte)]]
        special |= byte
        at += 1
    at = _skip_string(text, start if special >= 0x80 else at)
    if at != FAILED:
        at = _skip_space(text, at)
    if at == FAILED or _byte(text, at) != _COLON:
        return FAILED, 0
    return _skip_space(text, at + 1), node


@loop
def scan(
    text: Bytes,
    lengths: Ints,
    letters: Bytes,
    moves: NDArray[np.int32],
    nodes: Ints,
    top: int,
    bare: int,
    impute: bool,
    stack: Ints,
    samples: Floats,
    spans: Ints,
    sure: NDArray[np.bool_],
) -> None:
    """Fill `samples` and `spans` (message, extra, start and end) for each message that is `sure`.

    `moves[node, letters[byte]]` is the next node along a path. A message begins at the node `top`
    if it is an object, and else at `bare`. Extra 0 takes the spans that nobody wants.
    """
    nodes[:, SEEN] = -1
    end = -1
    for message in range(len(lengths)):
        at = end + 1
        end = at + lengths[message]
        if not 0 < lengths[message] <= MAX_MESSAGE_BYTES:
            continue
        if _byte(text, at) == 0 and lengths[message] > FRAME_BYTES:
            at += FRAME_BYTES
        at = _skip_space(text, at)
        node = top if _byte(text, at) == _OBJECT else bare
        row, span = samples[message], spans[message]
        depth = present = 0
        while at != FAILED:
            # A value begins here.
            if node and nodes[U(node), SEEN] == message:
                at = FAILED
                break
            nodes[U(node), SEEN] = message
            extra, byte, opened = nodes[U(node), EXTRA], _byte(text, at), False
            span[U(extra), 0] = at
            if depth >= MAX_NESTING:
                at = FAILED
            elif nodes[U(node), WIDTH]:
                column, width = nodes[U(node), COLUMN], nodes[U(node), WIDTH]
                at, count = _feature(text, at, row, column, width)
                present += count
            elif byte == _QUOTE:
                at = _skip_string(text, at + 1)
            elif byte in (_OBJECT, _ARRAY):
                depth += 1
                stack[depth, _CLOSER], stack[depth, _SPAN] = byte + 2, extra  # { + 2 is }
                stack[depth, _PREFIX] = nodes[U(node), INSIDE] if byte == _OBJECT else 0
                at, opened = at + 1, True
            else:
                at, _ = _scalar(text, at)
            if at == FAILED:
                break

            # Close what ends here, and move on to the next value.
            span[U(extra), 1] = at
            at = _skip_space(text, at)
            while depth and _byte(text, at) == stack[U(depth), _CLOSER]:
                span[stack[U(depth), _SPAN], 1] = at + 1
                at, depth, opened = _skip_space(text, at + 1), depth - 1, False
            if not depth:
                break
            if not opened:
                at = _skip_space(text, at + 1) if _byte(text, at) == _COMMA else FAILED
            node = 0
            if at != FAILED and stack[U(depth), _CLOSER] == _OBJECT_END:
                at, node = _name(text, at, stack[U(depth), _PREFIX], letters, moves)

        sure[message] = at == end and (present == len(row) or (impute and present > 0))
        if sure[message] and present < len(row):
            for node in range(len(nodes)):
                if nodes[node, SEEN] != message:
                    for index in range(nodes[node, WIDTH]):
                        row[nodes[node, COLUMN] + index] = math.nan


@loop
def gather(text: Bytes, spans: Ints, sure: NDArray[np.bool_], extra: int, out: Bytes) -> int:
    """Write one extra of every message as a JSON array, with null for none. Returns the length."""
    at = 0
    for message in range(len(sure)):
        out[at] = _COMMA if message else _ARRAY
        at += 1
        start, end = spans[message, extra, 0], spans[message, extra, 1]
        if sure[message] and end:
            for source in range(start, end):
                out[U(at + source - start)] = text[U(source)]
            at += end - start
        else:
            store(out, at, _NULL)
            at += 4
    out[at] = _ARRAY_END
    return at + 1

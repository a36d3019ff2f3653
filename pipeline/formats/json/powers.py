"""Powers of ten, for reading and writing floats."""

import numpy as np

LOWEST_POWER = -310


def _leading_bits(power: int) -> tuple[int, int]:
    value: int = 10**power << 128 if power >= 0 else (1 << 1200) // 10**-power
    return divmod(value >> (value.bit_length() - 128), 2**64)


# The first 128 bits of each power of ten, rounded down, as a high and a low word.
POWERS = np.array([_leading_bits(power) for power in range(LOWEST_POWER, 330)], np.uint64)

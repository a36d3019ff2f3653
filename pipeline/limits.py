"""The largest input that is accepted. `docs/guarantees.md` lists these for users."""

MAX_MESSAGE_BYTES = 16 * 2**20
MAX_NESTING = 64
MAX_FEATURES = 16_384
MAX_CLUSTERS = 4_096
MAX_KEYS = 10_000_000
RECENT_SAMPLES = 1_000  # over which J is measured
# Squares of differences, summed over features and weighted by counts, must stay finite.
MAX_MAGNITUDE = 1e100

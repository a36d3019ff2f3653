"""How much goes into one transaction, whatever the messages and the network."""

_MOST_MESSAGES = 2_500  # in one poll: more would fall out of the processor's cache
_LEAST_BYTES = 2**14
_FIRST_BYTES = 2**20
_MOST_BYTES = 64 * 2**20
_SLOW_COMMIT_SECONDS = 1  # well within the transaction timeout


class TransactionBudget:
    """Grows while commits are quick and shrinks if not, so that a slow link gets through."""

    def __init__(self) -> None:
        self.messages = 16  # to take at a time
        self._allowed_bytes = _FIRST_BYTES
        self._used_bytes = 0

    @property
    def is_spent(self) -> bool:
        return self._used_bytes >= self._allowed_bytes

    def use(self, messages: int, size: int) -> None:
        """Count messages that came to `size` bytes, in and out together."""
        self._used_bytes += size
        fitting = self._allowed_bytes // 4 * messages // max(size, 1)
        self.messages = max(1, min(fitting, 8 * self.messages, _MOST_MESSAGES))

    def renew(self, commit_seconds: float) -> None:
        if commit_seconds > _SLOW_COMMIT_SECONDS:
            self.cut()
        elif self.is_spent:
            self._allowed_bytes = min(self._allowed_bytes * 4, _MOST_BYTES)
        self._used_bytes = 0

    def cut(self) -> None:
        """After a commit that was slow, or that failed, perhaps for being slow."""
        self._allowed_bytes = max(min(self._allowed_bytes, self._used_bytes) // 2, _LEAST_BYTES)
        self.messages, self._used_bytes = max(1, self.messages // 2), 0

from pipeline.runtime.budget import TransactionBudget


def fill(budget, message_bytes):
    total = 0
    while not budget.is_spent:
        size = budget.messages * message_bytes
        budget.use(budget.messages, size)
        total += size
    return total


def test_transactions_shrink_until_they_fit_a_slow_link():
    budget, bytes_per_second, timeout, committed = TransactionBudget(), 20_000, 7, []
    for _ in range(12):
        seconds = fill(budget, 300) / bytes_per_second
        committed.append(seconds < timeout)
        budget.renew(seconds) if committed[-1] else budget.cut()

    assert not committed[0] and all(committed[5:])


def test_quick_commits_grow_to_a_bound_whatever_the_message_size():
    for message_bytes in (100, 1_000_000):
        budget = TransactionBudget()
        for _ in range(10):
            size = fill(budget, message_bytes)
            budget.renew(0.05)
        assert 2**26 <= size <= 1.3 * 2**26

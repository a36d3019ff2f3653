"""The text of --learning-rate, as a schedule."""

from pipeline.errors import UsageError

FOREVER = 2**62
# Stages, in order: the last step to which a rate applies, and the rate.
Schedule = tuple[tuple[int, float], ...]


def parse_schedule(text: str) -> Schedule:
    """No stages for `auto`. In `0.5:500,0.1` the rate is 0.5 up to step 500, and then 0.1."""
    if text.strip() == "auto":
        return ()
    *early, final = text.split(",")
    try:
        stages = [(int(last), float(rate)) for rate, last in (part.split(":") for part in early)]
        stages.append((FOREVER, float(final)))
    except ValueError:
        raise UsageError(
            f"The learning rate {text!r} cannot be read.",
            "Give auto, a number such as 0.1, or a schedule such as 0.5:500,0.1.",
        ) from None
    if not all(0 < rate <= 1 for _, rate in stages):
        raise UsageError(
            f"The learning rate {text!r} is out of range.", "Give rates above 0 and at most 1."
        )
    ends = [0, *(last for last, _ in stages)]
    if ends != sorted(set(ends)):
        raise UsageError(
            f"The steps of the learning rate {text!r} do not rise.",
            "Count steps from the start of the stream, as in 0.5:500,0.2:2000,0.1.",
        )
    return tuple(stages)

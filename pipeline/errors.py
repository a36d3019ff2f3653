"""Failures that users can mend. The command line prints them without a traceback."""


class PipelineError(Exception):
    """Something went wrong for a known cause, and there is a known remedy."""

    exit_status = 1

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}"


class UsageError(PipelineError, ValueError):
    """The options are wrong whatever the data."""

    exit_status = 2


RESET = "Or start the job afresh with 'pipeline model reset', or under a new --name."


def damaged(detail: str) -> PipelineError:
    return PipelineError(
        f"The job's stored state is damaged: {detail}. Nothing was changed.",
        f"Restore the job's topics from a mirror if you have one. {RESET}",
    )


class RegistryUnavailable(PipelineError):
    """The registry did not give a schema. The message may be sound, so try again later."""

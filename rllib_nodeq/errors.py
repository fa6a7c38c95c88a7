"""Errors whose message is all that a user needs."""


class NodeQError(ValueError):
    """Input that cannot work. The message names the cause and, where there is one, the remedy."""


class NonFiniteError(NodeQError):
    """A NaN or an infinity, from an environment or in the loss. Never retried."""


class DamagedFileError(NodeQError):
    """A stored file that is missing, cut short or changed."""


class EndlessEpisodeError(NodeQError):
    """An evaluation episode that would not end."""

    def __str__(self) -> str:
        return f"An episode passed {self.args[0]:,} steps. Give it a time limit, or set max_steps."


class EnvironmentFailure(RuntimeError):
    """An environment kept raising. The message holds its own traceback."""


class CallbackFailure(RuntimeError):
    """A user's callback raised. The message holds its own traceback."""


class LearnerFailure(RuntimeError):
    """A remote learner raised, or died."""


#: Failures whose message holds a traceback, and so needs no other.
FAILURES = (EnvironmentFailure, CallbackFailure, LearnerFailure)

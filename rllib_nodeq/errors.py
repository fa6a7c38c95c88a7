"""Errors whose message is all that a user needs."""


class NodeQError(ValueError):
    """Input that cannot work. The message names the cause and, where there is one, the remedy."""


class NonFiniteError(NodeQError):
    """A NaN or an infinity, from an environment or in the loss. Never retried."""


class EndlessEpisodeError(NodeQError):
    """An evaluation episode that would not end."""

    def __str__(self) -> str:
        return f"An episode passed {self.args[0]:,} steps. Give it a time limit."


class EnvironmentFailure(RuntimeError):
    """An environment kept raising. The message holds its own traceback."""

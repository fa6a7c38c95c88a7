"""Multi-agent tasks in which each action carries a delay that the agent chooses."""

from nodeq_envs.delay.wrapper import IntentionalDelay, with_delay

__all__ = ["IntentionalDelay", "with_delay"]

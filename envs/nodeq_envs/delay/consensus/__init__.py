"""Oscillators that can reach consensus only through delayed feedback."""

from nodeq_envs.delay.consensus.env import DelayConsensus

__all__ = ["DelayConsensus"]

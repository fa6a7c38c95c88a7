"""Two travellers who choose routes and waits so as to finish together."""

from nodeq_envs.delay.rendezvous.env import TimedRendezvous

__all__ = ["TimedRendezvous"]

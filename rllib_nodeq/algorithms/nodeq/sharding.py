"""Dividing steps among learners, so that each holds whole trajectories."""

from collections.abc import Iterable, Mapping

from rllib_nodeq.data.steps import Steps, select


class Sharding:
    """Sends each episode to one learner.

    A policy's first episode goes to all, as none can train until every one has data, and a task
    may have no second episode.
    """

    def __init__(self, learners: int) -> None:
        self._learners, self._first = learners, dict[str, int]()

    def divide(self, batches: Iterable[Mapping[str, Steps]]) -> list[dict[str, list[Steps]]]:
        """Return each learner's batches, by policy id."""
        shards: list[dict[str, list[Steps]]] = [{} for _ in range(self._learners)]
        for batch in batches:
            for policy, steps in batch.items():
                episodes = steps["episode"]
                is_first = episodes == self._first.setdefault(policy, int(episodes[0]))
                for rank, shard in enumerate(shards):
                    if (own := is_first | (episodes % self._learners == rank)).any():
                        shard.setdefault(policy, []).append(
                            steps if own.all() else select(steps, own)
                        )
        return shards

    def without_copies(self, shard: Mapping[str, Steps], rank: int) -> dict[str, Steps]:
        """Return a learner's rows, less those that the first learner has too."""
        if not rank:
            return dict(shard)
        kept = {
            name: select(rows, rows["episode"] != self._first.get(name))
            for name, rows in shard.items()
        }
        return {name: rows for name, rows in kept.items() if len(rows["episode"])}

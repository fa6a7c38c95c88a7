"""Drawing transitions from a replay: of one agent or a team, as single rows or in sequences."""

import torch
from torch import Tensor

from rllib_nodeq.data.replay import Replay, Returns
from rllib_nodeq.nn.node import memory
from rllib_nodeq.nn.node.mixing import PRESENT, WORLD
from rllib_nodeq.nn.node.network import NodeQNetwork
from rllib_nodeq.nn.node.td import Held, Transitions
from rllib_nodeq.spaces import LEGAL

# Decisions this near each other share one sequence, which spares most of its cost.
_NEIGHBOURS, _REACH = 8, 6


class Batches:
    """Turns a replay's rows into what `network` learns from. Nothing here waits for the host."""

    def __init__(self, replay: Replay, network: NodeQNetwork) -> None:
        self._replay, self._network = replay, network
        self._history = network.options.memory_length if network.memory else 0

    def draw(
        self,
        minibatches: int,
        size: int,
        returns: Returns,
        generator: torch.Generator | None,
        recency: float = 1,
    ) -> Transitions:
        """Return `minibatches` of `size` transitions each, one after another."""
        replay, together = self._replay, 1
        if self._history and replay.teammates is None:
            together = next(n for n in range(_NEIGHBOURS, 0, -1) if size % n == 0)
        places = replay.draw(minibatches * size // together, generator, recency)
        if replay.teammates is not None:
            return self._of_teams(places, returns)
        if self._history:
            return self._of_sequences(places, together, returns, generator)
        return replay.transitions(places, returns)

    def _of_sequences(
        self, centres: Tensor, together: int, returns: Returns, generator: torch.Generator | None
    ) -> Transitions:
        """Return `together` transitions from around each of [S] decisions."""
        replay, back = self._replay, self._history + _REACH
        earlier = replay.preceding(centres, back)
        chain = replay.following(earlier[-1], back + _REACH + returns.n_step).T
        centre = _index(chain, centres[:, None])
        shape = (len(centres), together)
        offsets = torch.randint(
            -_REACH, _REACH + 1, shape, generator=generator, device=chain.device
        )
        # A pick with no outcome gives way to the centre, which keeps every decision equally likely.
        at = (centre + offsets).clamp(min=0)
        is_decision = (centre + offsets >= 0) & (chain.gather(1, at) != chain.gather(1, at + 1))
        at = torch.where(is_decision, at, centre)
        places = chain.gather(1, at).flatten()
        reward, discount, ends = replay.fold(places, returns)
        sequences = self._sequences(chain)
        now = sequences | {memory.READ_AT: at} | self._legal(places)
        later = sequences | {memory.READ_AT: _index(chain, ends.view(shape))} | self._legal(ends)
        discount = discount * ~replay.columns["terminated"][ends]
        own = None
        if self._network.reward_head is not None:
            own = replay.columns["reward"][chain.gather(1, at + 1).flatten()]
        return Transitions(now, *replay.taken(places), reward, discount, later, own_reward=own)

    def _of_teams(self, places: Tensor, returns: Returns) -> Transitions:
        """Return the team's transitions over the spans of [B] decisions of any of its agents.

        The reward is shared, so the decider's own is the team's. At the end of the span, agents
        that are not due keep the actions that they hold.
        """
        replay, columns = self._replay, self._replay.columns
        reward, discount, ends = replay.fold(places, returns)
        (rows, exists), (next_rows, next_exists) = replay.team_at(places), replay.team_at(ends)
        now = self._seen(rows.flatten()) | {PRESENT: exists & ~columns["last"][rows]}
        goes_on = next_exists & ~columns["terminated"][next_rows]
        later = self._seen(next_rows.flatten()) | {PRESENT: goes_on}
        if WORLD in columns:
            now[WORLD], later[WORLD] = columns[WORLD][places], columns[WORLD][ends]
        waits = columns["time"][next_rows] != columns["time"][ends][:, None]
        held = Held(waits.flatten(), *replay.taken(next_rows.flatten()))
        return Transitions(
            now, *replay.taken(rows.flatten()), reward, discount * goes_on.any(dim=1), later, held
        )

    def _seen(self, places: Tensor) -> dict[str, Tensor]:
        """Return the observations at [B] `places`, each with its own history if there is memory."""
        if not self._history:
            return self._replay.seen(places)
        chain = self._replay.following(
            self._replay.preceding(places, self._history)[-1], self._history
        ).T
        return (
            self._sequences(chain)
            | {memory.READ_AT: _index(chain, places[:, None])}
            | self._legal(places)
        )

    def _legal(self, places: Tensor) -> dict[str, Tensor]:
        columns = self._replay.columns
        return {LEGAL: columns[LEGAL][places]} if LEGAL in columns else {}

    def _sequences(self, chain: Tensor) -> dict[str, Tensor]:
        """Return the columns along [S, T] places. Each starts from the state that the actor had."""
        replay, places = self._replay, chain.flatten()
        before = replay.preceding(places, 1)[1]
        (choice, parameters), follows = replay.taken(before), before != places
        rows = replay.seen(places) | {
            memory.LAST_CHOICE: choice.where(follows[:, None], -1),
            memory.LAST_PARAMETERS: parameters * follows[:, None, None],
            memory.ELAPSED: replay.columns["duration"][places].nan_to_num().clamp(min=0) * follows,
        }
        assert self._network.memory is not None
        state = torch.zeros(len(chain), self._network.memory.state_size, device=chain.device)
        if memory.STATE in replay.columns:  # Logged steps have none.
            state = replay.columns[memory.STATE][chain[:, 0]].nan_to_num()
        sequences = {
            name: each.unflatten(0, chain.shape) for name, each in rows.items() if name != LEGAL
        }
        return sequences | {memory.STATE: state}


def _index(chain: Tensor, places: Tensor) -> Tensor:
    """Return where each of [S, K] `places` first stands in its row of the [S, T] `chain`."""
    return ((chain[:, None, :] == places[:, :, None]).cumsum(dim=2) == 0).sum(dim=2)

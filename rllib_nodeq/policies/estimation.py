"""Estimating a policy's return from logs alone.

The logs become a Markov chain, as in model-free Monte Carlo (Fonteneau et al., 2010). From each
logged state, the policy's action is matched with the nearest logged decisions, and the chain goes
on where those led. A fitted Q (Le et al., 2019) then adds what each mismatch was worth. The chain
gives a return that is not discounted, over any horizon, and shows where the policy leaves the logs.
"""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import spatial, stats
from torch import Tensor, nn

from rllib_nodeq.data.logs import Logs, open_logs
from rllib_nodeq.data.logs.base import by_episode, decisions_in
from rllib_nodeq.data.steps import Steps, select
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.nn import NodeQNetwork
from rllib_nodeq.nn.encoders import mlp
from rllib_nodeq.nn.node.network import as_tensors
from rllib_nodeq.nn.optimizer import FlatAdam, flatten_parameters
from rllib_nodeq.policies.interface import Policy
from rllib_nodeq.policies.q_policy import QPolicy
from rllib_nodeq.spaces import LEGAL

#: With a smaller share of the policy's decisions covered, there is no estimate.
LEAST_COVERAGE = 0.8
_MOST_DECISIONS, _LEAST_DECISIONS, _MOST_COMPONENTS = 50_000, 200, 32
# A logged decision covers one in a near state if parameters differ by this share of their range.
_NEAR_PARAMETERS = 0.1
# States are near within this many deviations, or if they are among the nearest few.
_NEAR_STATES, _NEAREST_STATES = 0.25, 32
_MATCHES, _RESAMPLES, _BLOCKS = 8, 5, 256
# The steps in one lap of the chain, and how far it may outlast the longest logged episode.
_LAP, _UNLIMITED = 1000, 10
_UPDATES, _BATCH, _WIDTH, _RATE, _TAU = 1500, 256, 64, 3e-3, 0.05


class _Chain(NamedTuple):
    """N rows, of which M are decisions, and how the policy's own decisions match those.

    Attributes:
        decided: [M] rows. Each led to the row after it.
        logged, wanted: [M, F] and [N, F] points: a state with its logged action, or the policy's.
        matches, closeness: [N, k] indices into `decided`, and their weights.
        covered: [N] flags.
    """

    steps: Steps
    decided: np.ndarray
    logged: Tensor
    wanted: Tensor
    matches: np.ndarray
    closeness: np.ndarray
    covered: np.ndarray


class _Longest(NamedTuple):
    """The longest logged episode. If it ended by itself, the logs show no time limit.

    Attributes:
        costs: [N] what each row's arrival takes of a `length`: one decision, or its duration.
    """

    costs: np.ndarray
    length: float
    ended_itself: bool


def estimate(
    policy: Policy,
    path: str | Path,
    seed: int = 0,
    max_steps: int | None = None,
    data_columns: Mapping[str, Any] | None = None,
    actions_in_input_normalized: bool = False,
) -> dict[str, Any]:
    """Estimate the mean return of `policy` from the logs at `path`.

    Args:
        policy: Of one NODE Q-network, with no memory.
        path: Any logs that `offline_data` takes. Of large ones, a sample is read.
        seed: Fixes the resampling.
        max_steps: An episode's most decisions. By default, the logs show this.
        data_columns, actions_in_input_normalized: As in training.

    Returns:
        `coverage` and `decisions`; and `return_mean` with its 95% interval from `return_low` to
        `return_high`. Those are None where the logs are too thin, and `note` then says so.
    """
    if not isinstance(policy, QPolicy) or len(policy.networks) != 1:
        raise NodeQError("Only a policy of one NodeQ network can be judged from logs.")
    [network], rng = policy.networks.values(), np.random.default_rng(seed)
    if network.memory is not None or network.options.agent_ids:
        raise NodeQError("A policy with memory or agent_ids cannot be judged from logs.")
    logs = open_logs(path, data_columns, actions_in_input_normalized)
    steps = _sample(logs, network, rng)
    report: dict[str, Any] = dict.fromkeys(("return_mean", "return_low", "return_high", "coverage"))
    report["decisions"] = logs.require_some(decisions_in(steps))
    if report["decisions"] < _LEAST_DECISIONS or steps["time"].min() > 0:
        return report | {"note": f"An estimate needs {_LEAST_DECISIONS} decisions, and a start."}

    chain, plain = _match(steps, network), np.ones(len(steps["last"]))
    longest = _longest(steps, logs.unlinked_decisions, policy.discounting.by_duration)
    horizon = longest.costs, longest.length * (_UNLIMITED if longest.ended_itself else 1)
    if max_steps is not None:
        horizon = plain, max_steps
    shown = visits = _visits(chain, plain, *horizon)[0]
    if longest.ended_itself:
        # Near states can join into a loop that dodges every ending, so what outlasts all the
        # logged episodes is no more known than what lies far from them.
        shown = np.minimum(visits, _visits(chain, plain, longest.costs, longest.length)[0])
    report["coverage"] = coverage = float(shown @ chain.covered / visits.sum())
    if coverage < LEAST_COVERAGE:
        return report | {
            "note": f"The logs cover {coverage:.0%} of this policy's decisions. That is too thin "
            f"for an estimate, which needs {LEAST_COVERAGE:.0%}."
        }
    returns = []
    for _ in range(_RESAMPLES):
        weights = _resampled(steps, rng)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(rng.integers(2**31)))
            of_logged, of_wanted = _fitted_q(chain, weights, policy)
        visits, shares = _visits(chain, weights, *horizon)
        earned = steps["reward"][chain.decided + 1] - of_logged
        returns.append(visits @ (of_wanted + (shares * earned[chain.matches]).sum(axis=1)))
    mean = float(np.mean(returns))
    reach = float(stats.t.ppf(0.975, _RESAMPLES - 1) * np.std(returns, ddof=1))
    return report | {"return_mean": mean, "return_low": mean - reach, "return_high": mean + reach}


def _sample(logs: Logs, network: NodeQNetwork, rng: np.random.Generator) -> Steps:
    """Return the rows of random pieces, by trajectory, up to about `_MOST_DECISIONS`."""
    order = rng.permutation(len(logs.pieces)).tolist()
    chunks, room = [], _MOST_DECISIONS
    for chunk in (each for piece in order for each in logs.read(piece, network.codec)):
        chunks.append(chunk)
        if (room := room - decisions_in(chunk)) <= 0:
            break
    logs.require_some(len(chunks))
    steps = by_episode(chunks, network.codec)
    steps["last"] |= np.append(np.diff(steps["episode"]) != 0, True)
    return steps


@torch.no_grad()
def _match(steps: Steps, network: NodeQNetwork) -> _Chain:
    actions, count = network.codec.actions, len(steps["last"])
    seen = {k: steps[k] for k in (*network.codec.observations.blocks, LEGAL) if k in steps}
    batches = [as_tensors(select(seen, slice(at, at + 1024))) for at in range(0, count, 1024)]
    choice, parameters, _ = map(torch.cat, zip(*map(network.select, batches), strict=True))
    states, decided = _states(seen, network), np.flatnonzero(~steps["last"])

    def points(choice: Any, parameters: Any) -> Tensor:
        """One deviation of the state weighs as much as twice `_NEAR_PARAMETERS`."""
        flags = nn.functional.one_hot(torch.as_tensor(choice), actions.shape[1])
        spread = (torch.as_tensor(parameters)[:, :, None] - 0.5) * flags[..., None]
        scale = 0.5 / _NEAR_PARAMETERS / actions.shape[0] ** 0.5
        return torch.cat([states, 2 * flags.flatten(1), scale * spread.flatten(1)], dim=1)

    logged, wanted = (
        points(steps["choice"], steps["parameters"])[decided],
        points(choice, parameters),
    )
    varies = torch.cat([logged, wanted]).std(dim=0) > 0
    varies[0] = True  # A tree needs one axis at least.
    logged, wanted = logged[:, varies], wanted[:, varies]
    gaps, matches = spatial.KDTree(logged).query(wanted, _MATCHES, eps=0.5)
    radius, _ = spatial.KDTree(states[decided]).query(states, [_NEAREST_STATES], eps=0.5)

    rows = decided[matches]
    is_near = (states[rows] - states[:, None]).norm(dim=2).numpy() <= radius.clip(_NEAR_STATES)
    is_near &= (steps["choice"][rows] == choice.numpy()[:, None]).all(axis=2)
    offsets = np.square(steps["parameters"][rows] - parameters.numpy()[:, None])
    is_near &= offsets.sum(axis=3).mean(axis=2) <= _NEAR_PARAMETERS**2 * max(1, actions.shape[2])
    closeness = 1 / (gaps + 0.01) ** 2
    return _Chain(steps, decided, logged, wanted, matches, closeness, is_near.any(axis=1))


def _states(seen: Steps, network: NodeQNetwork) -> Tensor:
    """Return [N, S] observations in units of the logs' own spread, in which all count alike."""
    blocks = [seen[name].astype(np.float64) for name in network.codec.observations.blocks]
    values = torch.from_numpy(np.concatenate(blocks, axis=1))
    deviations = values.std(dim=0)
    states = ((values - values.mean(dim=0)) / deviations)[:, deviations > 0].float()
    if not states.shape[1]:
        return torch.zeros(len(states), 1)
    states /= states.shape[1] ** 0.5
    if states.shape[1] > _MOST_COMPONENTS:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            states = states @ torch.pca_lowrank(states, _MOST_COMPONENTS)[2]
    return states


def _longest(steps: Steps, unlinked: int, by_duration: bool) -> _Longest:
    """Find the longest episode, counting its `unlinked` decisions."""
    ends = np.flatnonzero(steps["last"])
    costs, lengths = np.ones(len(steps["last"])), steps["time"][ends] + unlinked
    if by_duration:
        costs = np.nan_to_num(steps["duration"]).astype(np.float64)
        lengths = np.diff(costs.cumsum()[ends], prepend=0) + unlinked * costs.mean()
    ended_itself = steps["terminated"][ends[lengths == lengths.max()]].all()
    return _Longest(costs, float(lengths.max()), bool(ended_itself))


def _resampled(steps: Steps, rng: np.random.Generator) -> np.ndarray:
    """Return [N] weights of a Bayesian bootstrap: of episodes, and of stretches of long ones."""
    stretch = max(100, len(steps["last"]) // _BLOCKS)
    groups = (np.roll(steps["last"], 1) | (steps["time"] % stretch == 0)).cumsum()
    return rng.exponential(size=groups[-1] + 1)[groups]


def _visits(
    chain: _Chain, weights: np.ndarray, costs: np.ndarray, length: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return how often an episode decides in each of [N] rows, and the [N, k] matches' shares."""
    steps, after = chain.steps, chain.decided[chain.matches] + 1
    shares = chain.closeness * weights[chain.decided][chain.matches]
    shares /= shares.sum(axis=1, keepdims=True)
    mass = weights * (steps["time"] == 0)
    mass, visits, spent = mass / mass.sum(), np.zeros(len(mass)), 0.0
    for _ in range(2):
        earlier, alive, began = visits.copy(), mass.sum(), spent
        for _ in range(_LAP):
            visits += mass
            mass = np.bincount(after.ravel(), (mass[:, None] * shares).ravel(), len(mass))
            spent += np.average(costs, weights=mass)
            mass[steps["terminated"]] = 0
            if spent >= length * (1 - 1e-9) or mass.sum() < 1e-6:
                return visits, shares
    # The rest of a very long episode repeats the last lap, with as many ending in each.
    laps, survival = (length - spent) / (spent - began), min(mass.sum() / alive, 1 - 1e-9)
    return visits + (visits - earlier) * survival * (1 - survival**laps) / (1 - survival), shares


def _fitted_q(chain: _Chain, weights: np.ndarray, policy: Policy) -> tuple[np.ndarray, np.ndarray]:
    """Return the policy's discounted Q of [M] logged decisions, and of its own [N]."""
    after = as_tensors(select(chain.steps, chain.decided + 1))
    policy.discounting.require_valid(after["duration"])
    worth, discounts = policy.discounting.weights(after["duration"])
    rewards, discounts = after["reward"] * worth, discounts * ~after["terminated"]
    scale = float(rewards.square().mean().sqrt() / (1 - discounts.mean()).clamp(min=0.01)) or 1.0
    following, chances = chain.wanted[chain.decided + 1], torch.from_numpy(weights[chain.decided])

    q = nn.Sequential(mlp(chain.logged.shape[1], _WIDTH, 2), nn.Linear(_WIDTH, 1), nn.Flatten(0))
    for parameter in q[1].parameters():
        nn.init.zeros_(parameter)
    slow = copy.deepcopy(q)
    optimizer = FlatAdam(q.parameters(), grad_clip=1.0)
    slow_weights = flatten_parameters(list(slow.parameters()))
    updates = min(len(chances), _UPDATES)
    draws = torch.multinomial(chances, updates * _BATCH, replacement=True).view(updates, -1)
    for update, rows in enumerate(draws):
        with torch.no_grad():
            target = rewards[rows] / scale + discounts[rows] * slow(following[rows])
        optimizer.lr.fill_(_RATE * (1 - update / updates))
        optimizer.step(nn.functional.mse_loss(q(chain.logged[rows]), target))
        slow_weights.lerp_(optimizer.weights, _TAU)
    with torch.no_grad():
        return scale * q(chain.logged).double().numpy(), scale * q(chain.wanted).double().numpy()

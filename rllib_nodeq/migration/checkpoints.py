"""A checkpoint of format 1, which was RLlib's own pickles. They are read as data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rllib_nodeq.data.independence import Verdict
from rllib_nodeq.data.replay import FOLDED
from rllib_nodeq.data.steps import Steps
from rllib_nodeq.errors import DamagedFileError
from rllib_nodeq.migration.networks import split_rows, upgrade_module_state, upgrade_options
from rllib_nodeq.migration.pickles import Opaque, read_pickle
from rllib_nodeq.migration.settings import upgrade_settings
from rllib_nodeq.nn import NetworkOptions
from rllib_nodeq.spaces import LEGAL, Codec, space_to_json
from rllib_nodeq.spaces.masks import MASK_KEY
from rllib_nodeq.storage.files import read_json

_NODEQ_SETTINGS = (
    *("grad_clip", "tau", "target_noise", "solver_error_weight", "torch_compile_learner"),
    *("total_steps", "steps_per_iteration", "updates_per_step", "lr", "final_lr_fraction"),
    *("num_steps_sampled_before_learning_starts", "gamma", "discount_by_duration", "n_step"),
    *("action_gap", "replay_capacity", "epsilon", "parameter_noise", "max_exploration_repeat"),
    *("shared_exploration", "policy_sharing", "checkpoint_seconds", "checkpoints_to_keep", "seed"),
    *("num_env_runners", "num_envs_per_env_runner", "rollout_fragment_length", "num_learners"),
    *("num_cpus_per_env_runner", "custom_resources_per_env_runner", "num_cpus_per_learner"),
    *("num_gpus_per_learner", "num_cpus_for_main_process", "metrics_num_episodes_for_smoothing"),
    *("env", "env_config", "policy_mapping_fn", "policies_to_train", "callbacks_class"),
    *("evaluation_interval", "evaluation_duration", "evaluation_duration_unit"),
    *("evaluation_num_env_runners", "evaluation_config", "algorithm_config_overrides_per_module"),
)
_RLLIB_DEFAULTS = ("DEFAULT_POLICY_MAPPING_FN", ":RLlibCallback")


def is_format_1(folder: Path) -> bool:
    """Whether `folder` holds such a checkpoint, whole or not."""
    return any((folder / name).exists() for name in ("rllib_checkpoint.json", "nodeq.json"))


def upgrade_checkpoint(folder: Path) -> dict[str, Any]:
    """Return the fields of a `Checkpoint`."""
    try:
        return _planner(folder) if (folder / "nodeq.json").exists() else _nodeq(folder)
    except (LookupError, TypeError, AttributeError, StopIteration) as error:
        raise DamagedFileError(f"The checkpoint {folder} is damaged: {error!r}") from None


def _planner(folder: Path) -> dict[str, Any]:
    """Such a checkpoint never held its config: its run folder does."""
    progress, rllib = {"steps": read_json(folder / "nodeq.json")["steps"]}, folder / "rllib"
    if (rllib / "learner_group").exists():
        learner, progress = rllib / "learner_group" / "learner", progress | {"env_runner": {}}
        optimizer = read_pickle(learner / "state.pkl")["optimizer"]
        [[config], _] = read_pickle(rllib / "class_and_ctor_args.pkl")["ctor_args_and_kwargs"]
        kind = "dqn" if "epsilon" in config else "ppo"
    else:
        learner, kind = rllib, "imitation"
        [stored] = read_pickle(learner / "state.pkl")["optimizer"].values()
        optimizer = {"default_policy": _flat_adam(stored["state"])}
    weights = read_pickle(learner / "rl_module" / "default_policy" / "module_state.pkl")
    learned = {"rl_module": {"default_policy": dict(weights)}, "optimizer": optimizer}
    config = {"values": {}, "code": {}, "asked": ["env"]}
    if (path := folder.parent.parent / "config.json").exists():
        run = read_json(path)
        values = {"env": run["env"], "env_config": run["env_config"]}
        config |= {"values": values | upgrade_settings(run["settings"]), "asked": []}
    state = {"learner_group": {"learner": learned}, "progress": progress}
    return {"kind": kind, "config": config, "state": state, "replays": []}


def _flat_adam(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return Adam's state for each parameter, which one with no gradient yet lacks."""
    return {"by_parameter": {int(index): each for index, each in stored["state"].items()}}


def _nodeq(folder: Path) -> dict[str, Any]:
    [[config], _] = read_pickle(folder / "class_and_ctor_args.pkl")["ctor_args_and_kwargs"]
    algorithm = read_pickle(folder / "algorithm_state.pkl")
    own, place = algorithm["nodeq"], folder / "learner_group" / "learner"
    learner = read_pickle(place / "state.pkl")
    learned: dict[str, Any] = {"rl_module": {}, "learning": {}, "torch_rng": learner["torch_rng"]}
    optimizers = learner["optimizer"].values()
    learned["optimizer"] = {each["module_id"]: _flat_adam(each["state"]) for each in optimizers}
    networks, replay, counted = {}, {}, own["progress"]
    for name, experience in own["experience"].items():
        built = read_pickle(place / "rl_module" / name / "class_and_ctor_args.pkl")
        arguments = built["ctor_args_and_kwargs"][1]
        seen, done = arguments["observation_space"], arguments["action_space"]
        given = {key: _name_of(value) for key, value in arguments["model_config"].items()}
        options = dict(NetworkOptions.parse(upgrade_options(given, seen, done)))
        spaces = {"observation_space": space_to_json(seen), "action_space": space_to_json(done)}
        networks[name] = spaces | {"options": options}
        weights = read_pickle(place / "rl_module" / name / "module_state.pkl")
        learned["rl_module"][name] = upgrade_module_state(weights, seen, options["pictures"])
        codec = Codec(seen, done, options["parameter_map"], "chain", options["pictures"])
        learned["learning"][name] = _learning(experience, codec, counted)
        if experience["replay"]:
            replay[name] = _steps(experience["replay"], codec)
    agent_steps = {str(agent): steps for agent, steps in counted["agent_steps"].items()}
    progress = {
        "steps": counted["steps"],
        "networks": networks,
        "counters": {"episodes": counted["episodes"], "agent_steps": agent_steps, "latest": []},
        "curve": {"latest": {}, "due": 0},
        "rng": own["rng"],
        "folded": {name: config[name] for name in ("gamma", "discount_by_duration")},
    }
    state = {"learner_group": {"learner": learned}, "progress": progress}
    state["training_iteration"] = algorithm["training_iteration"]
    return {"kind": "nodeq", "config": _config(config), "state": state, "replays": [replay]}


def _name_of(value: Any) -> Any:
    """Return the import path of a class or function that was pickled by reference."""
    return value.name if isinstance(value, type) and issubclass(value, Opaque) else value


def _config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return what `store_config` would have."""
    callbacks = {name: each for name, each in config.items() if name.startswith("callbacks_on")}
    settings = (
        {name: config[name] for name in _NODEQ_SETTINGS} | callbacks | config["_model_config"]
    )
    settings["train_batch_size_per_learner"] = config["_train_batch_size_per_learner"]
    if list(config["policies"]) != ["default_policy"]:
        settings["policies"] = sorted(config["policies"])
    stored: dict[str, Any] = {"values": {}, "code": {}, "asked": []}
    for name, value in upgrade_settings(settings).items():
        if (path := _name_of(value)) is not value:
            if not path.endswith(_RLLIB_DEFAULTS):
                stored["code"][name] = path
        elif _holds_code(value):
            stored["asked"].append(name)
        else:
            stored["values"][name] = sorted(value) if isinstance(value, set) else value
    return stored


def _holds_code(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(map(_holds_code, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, Opaque | type)


def _learning(experience: Mapping[str, Any], codec: Codec, counted: Mapping[str, Any]) -> dict:
    """Return the state of a `QLearning`, whose discount stays what the replay was folded with."""
    scales, count = experience["scales"], int(experience["scales"]["count"])
    means, variances = (
        split_rows(scales[name], codec.observations) for name in ("mean", "variance")
    )
    moments = {}
    for name, block in codec.observations.blocks.items():
        mean, variance = means[name], variances[name]
        if block.is_picture:
            mean, variance = mean.mean(keepdims=True), variance.mean(keepdims=True) + mean.var()
        origin = np.zeros(len(mean), block.dtype)
        moments[name] = {"count": count, "mean": mean, "variance": variance, "origin": origin}
    square, peak = (np.full((2, 2), float(scales[f"trace_{k}"])) for k in ("square", "peak"))
    values = {"count": count, "square": square, "peak": peak}
    episodes = max(1, counted["episodes"]) * count / max(1, counted["steps"])
    facts = {"decisions": count, "trajectories": round(episodes), "mean_duration": 0.0}
    facts |= {"verdict": Verdict.DEPENDENT, "examined_at": 0, "reward_timing": "end"}
    measured = {"facts": facts, "moments": moments, "values": values}
    return {"updates": experience["updates"], "used": {}, "experience": measured}


def _steps(replay: Mapping[str, np.ndarray], codec: Codec) -> Steps:
    """Return each folded transition as a trajectory of two rows."""
    count = len(replay["reward"])

    def pairs(first: Any, second: Any, dtype: Any = None) -> np.ndarray:
        both = np.broadcast_arrays(first, second, np.empty((count, *np.shape(first)[1:])))[:2]
        return (
            np.stack(both, axis=1)
            .reshape(2 * count, *both[0].shape[1:])
            .astype(dtype or both[0].dtype)
        )

    steps = split_rows(pairs(replay["rows"], replay["next_rows"]), codec.observations)
    masks = [f for f in codec.observations.fields if MASK_KEY in f.leaf.path]
    if masks:
        steps[LEGAL] = codec.masks.from_flags(
            np.hstack([steps[f.block][:, f.place] for f in masks])
        )
    for name, block in codec.observations.blocks.items():
        # Rows had one dtype for all their blocks.
        if (steps[name].astype(block.dtype) == steps[name]).all():
            steps[name] = steps[name].astype(block.dtype)
    numbers = np.arange(count)
    return steps | {
        "episode": pairs(numbers, numbers, np.int64),
        "agent": pairs(0, 0, np.int32),
        "time": pairs(0, 1, np.int32),
        "reward": pairs(0, replay["reward"], np.float32),
        "duration": pairs(0, 0, np.float32),
        "terminated": pairs(False, replay["discount"] == 0),
        "last": pairs(False, True),
        "explored": pairs(False, False),
        "choice": pairs(replay["choice"][:, None], 0, np.int64),
        "parameters": pairs(replay["parameters"][:, None], 0, np.float32),
        FOLDED: pairs(np.nan, replay["discount"], np.float32),
    }

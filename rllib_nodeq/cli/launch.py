"""From command-line values to a running algorithm. Cheap checks come first, and Ray last."""

import contextlib
import itertools
import logging
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import typer

import rllib_nodeq
from rllib_nodeq.cli import display
from rllib_nodeq.cli.arguments import parse_env_config, parse_settings
from rllib_nodeq.cli.imports import heavy_imports
from rllib_nodeq.cli.inspection import load
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.experiments.run_folder import RunFolder
from rllib_nodeq.storage import trust as trusting
from rllib_nodeq.storage.files import writing
from rllib_nodeq.storage.locations import Location, is_uri, shown

_INTERRUPTED = 130
# An agent that moves freely on a map is NodeQ, with the model as its encoder.
_ENCODERS = {"vin": "rllib_nodeq:VINEncoder", "cnn": "rllib_nodeq:CNNEncoder"}


def given_settings(pairs: list[str] | None, **flags: Any) -> dict[str, Any]:
    """Merge `--set` pairs with the flags that were given."""
    return parse_settings(pairs) | {
        name: value for name, value in flags.items() if value is not None
    }


def _base() -> Path:
    # A Ray job's working folder is temporary, so results must not stay in it.
    return Path.home() / "ray_results" if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else Path()


def named_folder(out: str | None, resume: bool) -> Location | None:
    """Return the folder that `--out` names, having checked that it is free or holds a run."""
    if out is None:
        if resume:
            raise NodeQError("--resume needs --out, the folder of the run to go on with.")
        return None
    folder = out if is_uri(out) else _base() / out
    if resume:
        RunFolder(folder).read_config()
    else:
        RunFolder(folder).require_unused()
    return folder


def new_folder(task: str) -> Path:
    """Make a folder under `runs/`, which no run that starts at the same time can get too."""
    name = re.sub(r"\W+", "-", task.rpartition("/")[2]).lower()
    for number in itertools.count(1):
        path = _base() / "runs" / f"{name}-{number}"
        with writing(path), contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path


def starting_policy(location: str | None, resume: bool, trust: Collection[str] | None) -> Any:
    """Return the policy that `--from` names. A resumed run has started already."""
    return None if resume or location is None else load(location, None, trust)


def configure(
    env: str | None,
    env_config: str | None,
    settings: dict[str, Any],
    resumed: Location | None,
    trust: Collection[str] = (),
    imitating: bool = False,
    start: Any = None,
) -> Any:
    """Return the config: defaults, then the stored settings of a `resumed` run, then `settings`."""
    stored = RunFolder(resumed).read_config() if resumed else {"env_config": {}, "settings": {}}
    arguments = stored["env_config"] if env_config is None else parse_env_config(env_config)
    if env and env_config is None:
        trusting.require_arguments(env, arguments, trust)
    trusting.require_settings(
        {k: v for k, v in stored["settings"].items() if k not in settings}, trust
    )
    settings = {"seed": 0} | stored["settings"] | settings
    if resumed and imitating != (stored["settings"].get("algorithm") == "imitation"):
        command = "train" if imitating else "imitate"
        raise NodeQError(f"Resume {shown(resumed)} with `nodeq {command}`.")
    with heavy_imports():
        config: Any = rllib_nodeq.ImitationConfig() if imitating else rllib_nodeq.NodeQConfig()
    config.environment(env, env_config=arguments)
    if hasattr(start, "planner"):
        settings.setdefault("model", start.options.model)
    if env and not imitating:
        is_chosen = bool(resumed or start or settings.keys() & {"encoder", "data"})
        config = _for_model(config, settings, is_chosen)
    from rllib_nodeq.experiments.training import starting

    return starting(config.set(**settings), start, trust)[0]


def _for_model(config: Any, settings: dict[str, Any], is_chosen: bool) -> Any:
    """Return the config that trains the model in `settings`: by default, `vin` on a map."""
    from gymnasium.spaces import Discrete

    from rllib_nodeq.spaces.observations import has_planning_keys

    task = config.description
    observations, actions = next(iter(task.spaces.values()))
    has_map = has_planning_keys(observations) and not task.is_multi_agent
    model = settings.get("model", "vin" if has_map and not is_chosen else "nodeq")
    if model != "nodeq" and (not has_map or isinstance(actions, Discrete)):
        return rllib_nodeq.ReinforcementConfig().environment(
            config.env, env_config=config.env_config
        )
    if model not in ("nodeq", *_ENCODERS):
        raise NodeQError(f"Unknown model {model!r}. For this task: vin, cnn, nodeq.")
    settings.pop("model", None)
    if model != "nodeq":
        settings["encoder"] = _ENCODERS[model]
    return config


@contextlib.contextmanager
def launched(config: Any, address: str | None, resume: bool, tunes: bool = False) -> Iterator[None]:
    """Check `config` against its environment, then run the block on a quiet Ray if it needs one."""
    from rllib_nodeq.algorithms import runtime

    warnings.filterwarnings("ignore", module="ray")
    logging.basicConfig(format="%(message)s")
    for name in ("ray", "ray.rllib"):
        logging.getLogger(name).setLevel(logging.ERROR)
    config.dry_run(resume)
    starts_ray = (address or tunes or runtime.remote_workers(config)) and not runtime.is_running()
    if starts_ray:
        runtime.start_ray(
            address, logging_level=logging.ERROR, log_to_driver=False, **_user_code(address)
        )
    try:
        yield
    except KeyboardInterrupt as stop:
        said = " ".join([*map(str, stop.args), *getattr(stop, "__notes__", ())][:1])
        display.note(f"{said} Add --resume to go on." if said else "Interrupted.")
        raise typer.Exit(_INTERRUPTED) from None
    finally:
        if starts_ray:
            runtime.stop_ray()


def _user_code(address: str | None) -> dict[str, Any]:
    """Send a remote cluster the modules and packages that were imported from this folder."""
    here = Path.cwd().resolve()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if name.isidentifier()
        and name not in ("__main__", "rllib_nodeq", "nodeq_envs")
        and Path(vars(module).get("__file__") or "/")
        in (here / f"{name}.py", here / name / "__init__.py")
    ]
    return {"runtime_env": {"py_modules": modules}} if address and modules else {}


def train_with_progress(
    config: Any,
    folder: Location | None,
    resume: bool,
    address: str | None,
    trust: Collection[str] = (),
    seeds: Collection[int] | None = None,
    start: Any = None,
) -> Location:
    """Train `config` in `folder` or in a new one, showing a progress bar. Return the folder."""
    from rllib_nodeq.experiments.seeds import train_seeds
    from rllib_nodeq.experiments.training import train

    total = config.options.total_steps * len(set(seeds or [0]))
    with launched(config, address, resume, tunes=bool(seeds)), display.progress(total) as show:
        folder = folder or new_folder(str(config.env or Path(config.data).stem))
        options: dict[str, Any] = {"resume": resume, "start_from": start, "trust": trust}
        if seeds:
            train_seeds(config, folder, seeds, on_result=display.of_seeds(show, total), **options)
        else:
            train(config, folder, on_result=display.of_training(show, total), **options)
    display.note(f"Saved in {shown(folder)}")
    return folder

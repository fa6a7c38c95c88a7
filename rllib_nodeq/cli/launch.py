"""From command-line values to a running algorithm. Cheap checks come first, and Ray last."""

import contextlib
import itertools
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import rllib_nodeq
from rllib_nodeq.cli import display
from rllib_nodeq.cli.arguments import parse_env_config, parse_settings
from rllib_nodeq.cli.imports import heavy_imports
from rllib_nodeq.errors import NodeQError
from rllib_nodeq.run_folder import RunFolder

_INTERRUPTED = 130
# An agent that moves freely on a map is NodeQ, with the model as its encoder.
_ENCODERS = {"vin": "rllib_nodeq:VINEncoder", "cnn": "rllib_nodeq:CNNEncoder"}


def given_settings(pairs: list[str] | None, **flags: Any) -> dict[str, Any]:
    """Merge `--set` pairs with the flags that were given."""
    return parse_settings(pairs) | {
        name: value for name, value in flags.items() if value is not None
    }


def choose_folder(env: str, out: Path | None, resume: bool) -> Path:
    """Return where the results go, having checked that it is free or can be resumed."""
    # A Ray job's working folder is temporary, so results must not stay in it.
    base = Path.home() / "ray_results" if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else Path()
    if out is None:
        if resume:
            raise NodeQError("--resume needs --out, the folder of the run to go on with.")
        name = re.sub(r"\W+", "-", env.rpartition("/")[2]).lower()
        candidates = (base / "runs" / f"{name}-{number}" for number in itertools.count(1))
        return next(path for path in candidates if not path.exists())
    if re.match(r"\w{2,}:/", str(out)):
        raise NodeQError("--out must be a folder on this machine; mount shared storage there.")
    run = RunFolder(base / out)
    if resume:
        run.read_config()
    else:
        run.require_unused()
    return base / out


def configure(
    env: str,
    env_config: str | None,
    settings: dict[str, Any],
    resumed: Path | None,
    imitating: bool = False,
) -> Any:
    """Return the config: defaults, then the stored settings of a `resumed` run, then `settings`."""
    from gymnasium.spaces import Discrete

    from rllib_nodeq.rollouts.environments import make_environment
    from rllib_nodeq.spaces.observations import has_planning_keys

    stored = RunFolder(resumed).read_config() if resumed else {"env_config": {}, "settings": {}}
    arguments = stored["env_config"] if env_config is None else parse_env_config(env_config)
    settings = {"seed": 0} | stored["settings"] | settings
    if resumed and imitating != (stored["settings"].get("algorithm") == "imitation"):
        raise NodeQError(f"Resume {resumed} with `nodeq {'train' if imitating else 'imitate'}`.")
    with contextlib.closing(make_environment(env, arguments)) as example:
        has_map = has_planning_keys(getattr(example, "observation_space", None))
        moves_freely = has_map and not isinstance(example.action_space, Discrete)
    chosen = resumed or "encoder" in settings
    model = settings.get("model", "vin" if has_map and not chosen else "nodeq")
    with heavy_imports():
        if imitating:
            config: Any = rllib_nodeq.ImitationConfig()
        elif model == "nodeq" or moves_freely:
            settings.pop("model", None)
            if model not in ("nodeq", *_ENCODERS):
                raise NodeQError(f"Unknown model {model!r}. For this task: vin, cnn, nodeq.")
            if model != "nodeq":
                settings["encoder"] = _ENCODERS[model]
            config = rllib_nodeq.NodeQConfig()
        else:
            config = rllib_nodeq.ReinforcementConfig()
    return config.environment(env, env_config=arguments).set(**settings)


@contextlib.contextmanager
def session(config: Any, address: str | None, resume: bool) -> Iterator[None]:
    """Check `config` against its environment, then run the block on a quiet Ray if it needs one."""
    from rllib_nodeq.algorithms import runtime

    warnings.filterwarnings("ignore", module="ray")
    logging.basicConfig(format="%(message)s")
    for name in ("ray", "ray.rllib"):
        logging.getLogger(name).setLevel(logging.ERROR)
    config.rehearse(resume)
    if config.settings().get("algorithm") != "imitation":
        runtime.start_ray(
            address, logging_level=logging.ERROR, log_to_driver=False, **_user_code(address)
        )
    try:
        yield
    except KeyboardInterrupt as stop:
        display.note(f"{stop} Add --resume to go on." if stop.args else "Interrupted.")
        raise typer.Exit(_INTERRUPTED) from None
    finally:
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


def train_with_progress(config: Any, folder: Path, resume: bool, address: str | None) -> None:
    """Train `config` in `folder`, showing a progress bar."""
    from rllib_nodeq.algorithms.experiments.training import train

    with (
        session(config, address, resume),
        display.training_progress(config.options.total_steps) as show,
    ):
        train(config, folder, resume=resume, on_result=show)
    display.note(f"Saved in {folder}")

"""The settings that format 1 stored."""

from collections.abc import Mapping
from typing import Any


def upgrade_planner_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Rename a planner's K."""
    return {"iterations" if name == "steps" else name: value for name, value in options.items()}


def upgrade_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's settings. The default number of copies was nobody's word for their safety."""
    upgraded = upgrade_planner_options(settings)
    usual_copies = 32 if "algorithm" in settings else 16
    if upgraded.get("num_envs_per_env_runner") == usual_copies:
        upgraded["num_envs_per_env_runner"] = None
        if upgraded.get("rollout_fragment_length") == 4:
            upgraded["rollout_fragment_length"] = "auto"
    return upgraded

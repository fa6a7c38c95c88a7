"""Value Iteration Networks (Tamar et al., 2016), and their reactive baselines."""

from rllib_nodeq.nn.vin.base import GridTask, Planner
from rllib_nodeq.nn.vin.models import PlannerOptions, build_planner
from rllib_nodeq.nn.vin.sharing import SharedPlans

__all__ = ["GridTask", "Planner", "PlannerOptions", "SharedPlans", "build_planner"]

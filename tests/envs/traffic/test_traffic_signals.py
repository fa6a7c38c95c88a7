"""Traffic signals on the generated grid, checked against what SUMO itself shows."""

import itertools
import re
from collections import Counter

import numpy as np
import pytest
from rasterio.crs import CRS

import nodeq_envs
from nodeq_envs.traffic.controllers import max_pressure, queue_rule
from nodeq_envs.traffic.grid import write_grid
from nodeq_envs.traffic.observations import Feature
from nodeq_envs.traffic.simulation import Simulation, libsumo


@pytest.fixture
def make():
    opened = []

    def make(**options):
        opened.append(nodeq_envs.make("nodeq/TrafficSignals-v0", **{"seconds": 200} | options))
        return opened[-1]

    yield make
    for env in opened:
        env.close()


@pytest.fixture
def config(tmp_path):
    """A user's own configuration, in a folder with an awkward name."""
    folder = tmp_path / "Köln Süd"
    folder.mkdir()
    return write_grid(folder, 200)


def edit(path, pattern, replacement):
    path.write_text(re.sub(pattern, replacement, path.read_text()))


def hold(phase, seconds):
    return lambda _: (phase, np.full((4, 1), seconds))


def play(env, rule, seed=0):
    """Returns the last info, and each junction's summed rewards and durations."""
    observations, _ = env.reset(seed=seed)
    rewards, durations = Counter(), Counter()
    while env.agents:
        assert all(seen in env.observation_space(name) for name, seen in observations.items())
        actions = {name: rule(seen) for name, seen in observations.items()}
        observations, earned, _, truncations, infos = env.step(actions)
        rewards.update(earned)
        durations.update({name: info["duration"] for name, info in infos.items()})
    assert truncations == dict.fromkeys(env.possible_agents, True)
    return infos["B1"], rewards, durations


@pytest.mark.parametrize(("tick", "all_red"), [(1, 0), (0.5, 2)])
def test_random_actions_keep_the_yellow_all_red_and_minimum_green_times(
    make, config, monkeypatch, tick, all_red
):
    edit(config, "</conf", f'<step-length value="{tick}"/></conf')
    if all_red:
        clearance = f'<phase duration="{all_red}" state="{"r" * 12}"/></tlLogic>'
        edit(config.with_name("grid.net.xml"), "</tlLogic>", clearance)
    shown, advance, random = [], Simulation.advance, np.random.default_rng(0)

    def watch(simulation):
        shown.append(libsumo.trafficlight.getRedYellowGreenState("B1"))
        advance(simulation)

    monkeypatch.setattr(Simulation, "advance", watch)
    env = make(config=config, min_green=4)
    *_, durations = play(env, lambda _: (random.integers(4), random.uniform(-5, 9, (4, 1))))
    assert durations == dict.fromkeys(env.possible_agents, 200)
    runs = [
        (max(set(state) - {"r"}, default="r"), tick * len(list(steps)))
        for state, steps in itertools.groupby(shown)
    ]
    assert ("Gyr" if all_red else "Gy") * 8 in "".join(light for light, _ in runs)
    for light, seconds in runs[:-1]:
        assert seconds >= 4 if light == "G" else seconds == {"y": 3, "r": all_red}[light]


def test_only_junctions_that_are_due_are_asked(make):
    env = make()
    env.reset(seed=0)
    actions = dict.fromkeys(env.agents, hold(0, 20)(None)) | {"B1": hold(2, 6)(None)}
    observations, *_, infos = env.step(actions)
    assert list(observations) == ["B1"]
    assert infos == {"B1": {"duration": 3 + 6}}
    assert observations["B1"][:, Feature.IS_GREEN].tolist() == [0, 0, 1, 0]
    with pytest.raises(ValueError, match="due, but have no action: B1"):
        env.step({})


def test_a_junction_sees_the_vehicles_on_its_roads(make):
    env = make(seconds=400)
    env.reset(seed=0)
    for _ in range(4):
        observations, *_ = env.step(dict.fromkeys(env.agents, hold(0, 30)(None)))
    rows = observations["B1"]
    vehicles = [
        each
        for road in ("A1B1", "C1B1", "B0B1", "B2B1")
        for each in libsumo.edge.getLastStepVehicleIDs(road)
    ]
    queued = sum(libsumo.vehicle.getSpeed(each) < 2 for each in vehicles)
    assert rows[:, Feature.QUEUED : Feature.FAR + 1].sum() == len(vehicles)
    assert rows[:, Feature.QUEUED].sum() == queued > 0


def test_blocking_a_road_counts_those_who_wait_and_those_who_cannot_enter(make, config):
    flow = '<flow id="f" from="B0B1" to="B2B3" begin="0" end="600" period="5"/>'
    config.with_name("grid.rou.xml").write_text(f"<routes>{flow}</routes>")
    seen = []
    env = make(config=config, seconds=600)
    info, rewards, _ = play(env, lambda observation: seen.append(observation) or hold(0, 30)(None))
    backlogs = np.array(seen)[..., Feature.BACKLOG].max(axis=0)
    assert (np.expm1(backlogs) > 60).tolist() == [False, False, True, True]
    assert (info["vehicles"], info["vehicles_arrived"]) == (120, 0)
    assert info["vehicles_waiting_to_enter"] > 60
    # On average a vehicle was due half-way, and lost all but a few seconds from then on.
    assert info["delay_per_vehicle"] == pytest.approx(300, abs=5)
    assert -rewards.total() / 120 == pytest.approx(info["delay_per_vehicle"], rel=0.02)


def test_agents_that_copy_the_fixed_plan_get_its_delay(make):
    def plan(rows):
        phase = (rows[:, Feature.IS_GREEN].argmax() + rows[:, Feature.AGE].any()) % 4
        return hold(phase, (24, 6, 14, 6)[phase])(rows)

    env = make()
    assert play(env, plan, seed=3)[0].items() >= env.play_program(seed=3).items()


def test_actuated_control_equals_a_network_that_was_saved_as_actuated(make, config):
    env = make(config=config)
    fixed, actuated = env.play_program(0), env.play_program(0, actuated=True)
    env.close()
    edit(config.with_name("grid.net.xml"), '"static"', '"actuated"')
    edit(config.with_name("grid.net.xml"), '(state="r*G)', r'minDur="5" maxDur="50" \1')
    assert make(config=config).play_program(0) == actuated != fixed


def test_a_seed_fixes_the_episode_and_the_rules_beat_the_fixed_plan(make):
    env = make(seconds=300)
    assert play(env, queue_rule, 1) == play(env, queue_rule, 1) != play(env, queue_rule, 2)
    for rule in (queue_rule, max_pressure):
        assert play(env, rule)[0]["delay_per_vehicle"] < env.play_program(0)["delay_per_vehicle"]


@pytest.mark.parametrize(("minutes", "phase"), [(1, 0), (2, 1)])
def test_the_queue_rule_leaves_a_long_queue_after_the_longest_green(minutes, phase):
    rows = np.zeros((2, len(Feature)), np.float32)
    rows[0, Feature.IS_GREEN], rows[:, Feature.AGE], rows[:, Feature.QUEUED] = 1, minutes, (70, 1)
    assert queue_rule(rows)[0] == phase


def test_sumo_leaves_other_libraries_their_map_projections(make):
    make()
    assert CRS.from_epsg(4326).is_geographic


def test_a_configurations_own_times_and_outputs_are_coped_with(make, config):
    extra = '<begin value="50"/><end value="120"/><output-prefix value="x"/><random value="true"/>'
    edit(config, "</conf", f"{extra}</conf")
    env = make(config=str(config), seconds=None)
    first = play(env, queue_rule)
    assert first == play(env, queue_rule)
    assert first[2]["B1"] == 70


def test_a_second_copy_is_refused_until_the_first_is_closed(make):
    first = make(seconds=20)
    play(first, queue_rule)
    with pytest.raises(RuntimeError, match="only one in a process"):
        make()
    first.close()
    second = make(seconds=20)
    first.close()
    with pytest.raises(RuntimeError, match="closed"):
        first.reset()
    assert play(second, queue_rule)[2]["B1"] == 20
    assert "independent_copies" not in second.metadata


def test_bad_input_is_refused_and_leaves_the_process_free(make, config):
    with pytest.raises(ValueError, match="no SUMO configuration"):
        make(config=config.with_name("missing.sumocfg"))
    with pytest.raises(ValueError, match="max_hold must exceed"):
        make(min_green=40)
    edit(config.with_name("grid.net.xml"), 'state="[Gr]{12}"', f'state="{"G" * 12}"')
    with pytest.raises(ValueError, match="no traffic signal"):
        make(config=config)
    config.with_name("grid.net.xml").write_text("not a network")
    with pytest.raises(ValueError, match="SUMO cannot load"):
        make(config=config)
    assert len(make().possible_agents) == 4


def test_frames_and_figures_show_the_episode(make):
    env = make(seconds=60, render_mode="rgb_array")
    env.reset(seed=0)
    start = env.render()
    play(env, hold(0, 20))
    assert (env.render() != start).any()
    figures = env.figures()
    assert figures["network"].axes[0].collections[1].get_array().max() > 0
    greens = figures["timing"].axes[0].collections[1].get_paths()
    assert [path.vertices[:, 0].min() for path in greens] == [0, 20, 40]

"""Runs the examples of each page in order, in one folder, with their budgets cut."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import rllib_nodeq
from rllib_nodeq.algorithms.nodeq.hyperparameters import AlgorithmOptions
from rllib_nodeq.algorithms.vin.imitation import ImitationOptions
from rllib_nodeq.algorithms.vin.reinforcement import ReinforcementOptions
from rllib_nodeq.nn import NetworkOptions
from tests.cli.commands import output_of

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Set-up, benchmarks, and jobs, which tests/cli/test_cluster.py submits to a real cluster.
ELSEWHERE = ("make", "pip", "pytest", "python", "ray", "export")
BUDGETS = {
    r"(--steps |total_steps=)[\d_]+": r"\g<1>300",
    r"data_updates=\d+": "data_updates=16",
    r"--seeds [\d-]+": "--seeds 0",
    r"--trials \d+": "--trials 1",
    r"(nodeq imitate \S+)": r"\1 --steps 16",
    r"ImitationConfig\(\)": "ImitationConfig().set(total_steps=16)",
    r"(nodeq evaluate .*)": r"\1 --episodes 3",
}


def examples(page):
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        for pattern, replacement in BUDGETS.items():
            code = re.sub(pattern, replacement, code)
        yield language, code


@pytest.mark.usefixtures("ray_runtime")
@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setattr("rllib_nodeq.policies.estimation._UPDATES", 100)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    names = {}
    for language, code in examples(page):
        if module := re.match(r"# (\w+\.py)\n", code):
            Path(module[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            for line in code.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                if program not in ELSEWHERE:
                    assert program == "nodeq"
                    output_of(*arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]


def test_every_setting_and_public_name_is_documented():
    reference = (ROOT / "docs" / "reference.md").read_text()
    for group in (NetworkOptions, AlgorithmOptions, ImitationOptions, ReinforcementOptions):
        assert not [name for name in group.model_fields if f"`{name}`" not in reference]
    manual = "".join(page.read_text() for page in PAGES)
    assert not [name for name in rllib_nodeq.__all__ if name not in manual]

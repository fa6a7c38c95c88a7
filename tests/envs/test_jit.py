import runpy

import numba
import pytest

SOURCE = """
from nodeq_envs.jit import compiled

@compiled(error_model="numpy")
def ratio(a, b):
    return a / b
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "kernel.py").write_text(SOURCE)
    return tmp_path / "kernel.py"


def test_code_is_cached_where_it_can_be(module):
    assert runpy.run_path(str(module))["ratio"](1.0, 4.0) == 0.25
    assert list(module.parent.glob("__pycache__/*.nbc"))


def test_code_is_compiled_where_nothing_can_be_written(module, monkeypatch):
    # A file in each folder's place stops root too, as permissions would not.
    blocked = module.with_name("__pycache__")
    blocked.touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(blocked))
    ratio = runpy.run_path(str(module))["ratio"]
    with pytest.raises(RuntimeError, match="cannot cache"):
        ratio.enable_caching()
    assert ratio(1.0, 0.0) == float("inf")  # Python itself would raise.

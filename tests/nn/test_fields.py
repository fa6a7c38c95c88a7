import numpy as np
import pytest
import torch

from rllib_nodeq.errors import NonFiniteError
from rllib_nodeq.nn import LinearField, MLPField, Solver, VectorField
from rllib_nodeq.nn.node.fields.units import integrate
from rllib_nodeq.nn.node.solvers import interpolate
from tests.nn.random_networks import Oscillator, shake

ACCURATE = Solver("dopri5", rtol=1e-10, atol=1e-10)
FIELDS = {
    "linear": lambda: LinearField(rotations=3),
    "mlp": lambda: MLPField(latent=3, hidden=5),
    "autonomous": lambda: MLPField(latent=3, hidden=5, autonomous=True),
    "custom": Oscillator,
}


@pytest.fixture(params=FIELDS)
def case(request):
    torch.manual_seed(0)
    field = shake(FIELDS[request.param]()).double()
    return field, torch.randn(4, field.code_size).double(), torch.rand(4).double()


@pytest.mark.parametrize(("method", "order"), [("euler", 1), ("rk4", 4), ("fused", 4)])
@torch.no_grad()
def test_error_shrinks_at_the_solvers_order(method, order):
    code, x = torch.tensor([[-0.3, 1.0]]).double(), torch.ones(1).double()
    exact, steps = np.cos(5) + code[0, 0].item() * np.sin(5), [64, 128, 256]
    field = Oscillator().double()
    errors = [abs(field.q_at(code, x, Solver(method, n)).q.item() - exact) for n in steps]
    assert -np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(order, abs=0.15)


@torch.no_grad()
def test_tuned_paths_agree_with_torchdiffeq_on_the_plain_field(case):
    field, code, x = case
    tuned = Solver(steps=128)
    expected_q = VectorField.q_at(field, code, x, ACCURATE).q
    torch.testing.assert_close(field.q_at(code, x, tuned).q, expected_q, atol=1e-5, rtol=0)
    expected_curve = VectorField.curve(field, code, 65, ACCURATE)
    torch.testing.assert_close(field.curve(code, 65, tuned), expected_curve, atol=1e-5, rtol=0)


@pytest.mark.parametrize("solver", [Solver(steps=32), Solver("rk4", 32), ACCURATE])
@torch.no_grad()
def test_a_curve_is_q_at_each_grid_point(case, solver):
    field, code, _ = case
    grid = torch.linspace(0, 1, 11).double()
    expected = field.q_at(code[:1].expand(11, -1), grid, ACCURATE).q
    torch.testing.assert_close(field.curve(code[:1], 11, solver)[0], expected, atol=1e-3, rtol=0)


def test_f_q_is_the_derivative_of_q(case):
    field, code, x = case
    solver = Solver(steps=128)
    q, slope = field.q_and_slope(code, x.requires_grad_(), solver)
    torch.testing.assert_close(slope, torch.autograd.grad(q.sum(), x)[0], atol=1e-4, rtol=0)


def test_gradients_match_finite_differences(case):
    field, code, x = case

    # gradcheck perturbs the parameters in place, so the field sees the change.
    def solve(code, *_):
        return field.q_at(code, x, Solver(steps=3)).q, field.curve(code, 5, Solver(steps=3))

    inputs = (code.requires_grad_(), *field.parameters())
    assert torch.autograd.gradcheck(solve, inputs, fast_mode=True)


@pytest.mark.parametrize(
    ("rows", "hidden", "steps", "size"), [(1, 5, 1, 1), (70, 32, 8, 1), (33, 12, 3, 100)]
)
def test_the_kernel_agrees_with_torch_in_double_precision(rows, hidden, steps, size):
    torch.manual_seed(0)
    shapes = [(rows, hidden), (hidden, hidden), (hidden,), (hidden,)]
    given, sizes = [torch.randn(shape) for shape in shapes], torch.rand(rows, 1) / steps
    given[0] *= size
    weights, found = [torch.randn(rows, hidden), torch.randn(rows, 4 * steps + 1)], []
    for dtype in (torch.float32, torch.float64):
        inputs = [each.to(dtype).requires_grad_() for each in given]
        outputs = integrate(*inputs, sizes.to(dtype), steps)
        found.append([*outputs, *torch.autograd.grad(outputs, inputs, weights)])
    for actual, expected in zip(*found, strict=True):
        assert (actual - expected).abs().max() < 1e-4 * expected.abs().max()


def test_the_kernel_keeps_a_nan():
    field = shake(MLPField())
    code = torch.zeros(2, field.code_size)
    code[0, 0] = torch.nan
    assert field.q_at(code, torch.ones(2), Solver()).q.isnan().tolist() == [True, False]


def test_adjoint_gradients_match_backpropagation(case):
    field, code, x = case
    inputs = (code.requires_grad_(), *field.parameters())
    adjoint = Solver("dopri5", rtol=1e-8, atol=1e-8, adjoint=True)
    actual = torch.autograd.grad(VectorField.q_at(field, code, x, adjoint).q.sum(), inputs)
    expected = torch.autograd.grad(field.q_at(code, x, Solver(steps=128)).q.sum(), inputs)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-4)


@torch.no_grad()
def test_a_row_does_not_depend_on_its_neighbours(case):
    field, code, x = case
    alone = field.q_at(code[:1], x[:1], Solver()).q
    torch.testing.assert_close(field.q_at(code, x, Solver()).q[:1], alone, atol=1e-12, rtol=0)


@pytest.mark.parametrize("steps", [4, 8, 16])
@torch.no_grad()
def test_the_error_estimate_covers_the_true_error(steps):
    field, code, x = Oscillator().double(), torch.eye(2).double(), torch.ones(2).double()
    q, estimate = field.q_at(code, x, Solver(steps=steps))
    error = (q - torch.tensor([np.sin(5), np.cos(5)])).abs()
    assert torch.all(error <= estimate)
    assert torch.all(estimate < 100 * error.max())


@pytest.mark.parametrize("hidden", [7, 32])
def test_a_new_mlp_field_is_flat_but_its_code_can_bend_it(hidden):
    field = MLPField(hidden=hidden)
    code = torch.zeros(1, field.code_size, requires_grad=True)
    curve = field.curve(code, 9, Solver())
    torch.testing.assert_close(curve, torch.zeros(1, 9))
    [gradient] = torch.autograd.grad(curve[0, 5] - curve[0, 3], code)
    assert gradient.norm() > 0.01


@pytest.mark.parametrize("place", [3, 7, 11])
@torch.no_grad()
def test_one_coordinate_of_a_new_mlp_field_raises_a_bump_and_the_first_slides_it(place):
    torch.manual_seed(place)
    field, x = MLPField(), torch.linspace(0, 1, 101)
    code = torch.zeros(2, field.code_size)
    code[:, 1 + place], code[1, 0] = 1, 0.5
    curves, peak = field.curve(code, len(x), Solver(steps=32)), (place + 1) / 15
    assert x[curves.argmax(dim=1)].tolist() == pytest.approx([peak, peak - 0.15], abs=0.03)
    assert curves[0, (x - peak).abs() > 0.2].max() < curves[0].max() * 0.7


def test_interpolation_recovers_a_cubic():
    nodes, grid = torch.linspace(0, 1, 4), torch.linspace(0, 1, 50)
    curve = interpolate((nodes**3 - nodes)[None], (3 * nodes**2 - 1)[None], 50)
    torch.testing.assert_close(curve[0], grid**3 - grid)


def test_the_cached_grid_follows_the_frequencies():
    field, code = LinearField(), torch.ones(1, 34)
    with torch.inference_mode():
        field.curve(code, 9, Solver())
    expected = shake(field, size=1).curve(code, 9, Solver())
    with torch.inference_mode():
        torch.testing.assert_close(field.curve(code, 9, Solver()), expected)


class Decay(VectorField):
    def __init__(self, rate):
        super().__init__()
        self.rate = torch.nn.Parameter(torch.tensor(rate))

    def forward(self, state):
        return -self.rate * state


@pytest.mark.parametrize(
    ("rate", "gradient"),
    [(float("nan"), 1), (-1e30, 1), (1e6, 1), (1.0, float("nan"))],
    ids=["nan", "overflow", "stiff", "nan-in-the-adjoint"],
)
def test_dopri5_names_a_field_that_it_cannot_solve(monkeypatch, rate, gradient):
    monkeypatch.setattr("rllib_nodeq.nn.node.solvers._MAX_ADAPTIVE_STEPS", 100)
    field, solver = Decay(rate), Solver("dopri5", adjoint=True)
    with pytest.raises(NonFiniteError, match="NaN, infinite or too stiff"):
        (field.q_at(torch.ones(1, 1), torch.ones(1), solver).q * gradient).backward()

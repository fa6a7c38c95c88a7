import numpy as np
import pytest

from nodeq_envs.delay.actions import DelayActions

ACTIONS = DelayActions(num_choices=2, max_delay=3.0)


def test_an_encoded_action_is_in_the_space_and_decodes_again():
    action = ACTIONS.encode(1, 0.75)
    assert action in ACTIONS.new_space()
    assert ACTIONS.decode(action) == (1, 0.75)


@pytest.mark.parametrize(("given", "used"), [(-1.0, 0.0), (1.25, 1.25), (np.inf, 3.0)])
def test_the_chosen_delay_is_clipped_without_modifying_the_action(given, used):
    delays = np.array([[2.0], [given]])
    assert ACTIONS.decode((np.int64(1), tuple(delays))) == (1, used)
    assert delays.tolist() == [[2.0], [given]]


@pytest.mark.parametrize(
    "action",
    [1, (0, 1.0), (2, ([0], [0])), (-1, ([0], [0])), (0.5, ([0], [0])), (0, ([np.nan], [0]))],
)
def test_a_malformed_action_is_refused(action):
    with pytest.raises(ValueError, match=r"An action is \(choice, delays\)"):
        ACTIONS.decode(action)

import math

import torch
from hypothesis import given
from hypothesis import strategies as st

from rllib_nodeq.nn.vin.views import Pose, window


@given(st.floats(-math.pi, math.pi), st.floats(2, 4), st.floats(2, 8))
def test_a_window_is_centred_on_the_agent_and_turns_with_it(heading, row, column):
    coordinates = torch.stack(torch.meshgrid(torch.arange(7.0), torch.arange(11.0), indexing="ij"))
    position = torch.tensor([[row, column]])
    pose = Pose.of({"position": position, "goal": position, "heading": torch.tensor([heading])})
    [seen] = window(coordinates[None], pose, side=3, spacing=1.25) - position[..., None, None]
    cos, sin = 1.25 * math.cos(heading), 1.25 * math.sin(heading)
    expected = torch.tensor([[0, 0], [cos, sin], [-sin, cos]])
    torch.testing.assert_close(seen[:, [1, 2, 1], [1, 1, 2]].T, expected, atol=1e-4, rtol=0)

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from rllib_nodeq.nn.vin.graph import GraphTask, LinkVIN


@given(st.integers(0, 10**6), st.integers(2, 12), st.integers(1, 5))
def test_a_pages_value_is_the_best_reward_in_reach_less_the_cost_of_the_way(seed, pages, steps):
    rng = np.random.default_rng(seed)
    links = csr_array(rng.random((pages, pages)) < 0.25)
    model = LinkVIN(GraphTask(pages, links.nnz, 4, 0), steps)
    tables = {"embeddings": rng.normal(size=(pages, 4)), "links": links.indices}
    for name, table in (tables | {"starts": links.indptr}).items():
        model.get_buffer(name).copy_(torch.tensor(table))
    queries, visited = torch.tensor(rng.normal(size=(3, 4))), torch.tensor(rng.random((3, pages)))
    with torch.no_grad():
        rewards, values = model.plan(queries.float(), visited < 0.2)

    hops = shortest_path(links, unweighted=True)
    costs = np.where(hops <= steps, hops * model.log_cost.exp().item(), np.inf)
    expected = (rewards.numpy()[None] - costs[..., None]).max(axis=1)
    np.testing.assert_allclose(values, expected, atol=1e-5)
    assert not rewards.T[visited < 0.2].any()

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from tiepoint.networks.matching import attention
from tiepoint.networks.matching.assignment import NEVER, Table, double_softmax, sinkhorn
from tiepoint.networks.matching.oanet import OANetNetwork
from tiepoint.networks.matching.pointcn import INPUTS, PointCNNetwork, eight_point, sampson


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def whole(scores):
    return Table(scores, torch.arange(scores.shape[1]).expand_as(scores), scores.shape[1])


@pytest.mark.parametrize("balanced", [False, True])
def test_sinkhorn_gives_every_keypoint_one_unit(balanced):
    table, alone = sinkhorn(whole(2 * torch.randn(7, 11)), torch.ones(1), 200, balanced=balanced)
    sums = torch.cat([table.scores.exp().sum(1), table.scores.exp().sum(0)]) + alone.exp()
    np.testing.assert_allclose(sums, 1, atol=1e-3)


def test_sharp_transport_is_the_best_assignment():
    scores = torch.rand(6, 6)
    pairs, _ = sinkhorn(whole(100 * scores), torch.zeros(1), 500, balanced=False).matches()
    np.testing.assert_array_equal(pairs.T, linear_sum_assignment(scores, maximize=True))


def test_ties_give_no_keypoint_twice_and_unlisted_pairs_never_match():
    scores = torch.tensor([[1.0, NEVER], [1.0, NEVER], [NEVER, NEVER]])
    assert double_softmax(whole(scores), torch.zeros(5)).matches()[0].tolist() == [[0, 0]]


def test_a_table_too_large_to_hold_keeps_the_same_matches(monkeypatch):
    a = 2 * torch.randn(300, 32)
    vectors, graph = torch.cat([a, a[torch.randperm(300)] + torch.randn(300, 32)]), attention.Complete(300)
    exact = sinkhorn(graph.table(vectors), torch.ones(1), 20, balanced=True).matches()
    monkeypatch.setattr(attention, "_MOST_SCORES", 3000)
    table = graph.table(vectors)
    assert table.scores.shape == (300, 32)
    pairs, scores = sinkhorn(table, torch.ones(1), 20, balanced=True).matches()
    assert pairs.equal(exact[0]) and torch.allclose(scores, exact[1], atol=0.01)


@pytest.mark.parametrize("across", [False, True])
def test_a_shortlist_of_everything_attends_as_the_complete_graph_does(across):
    own = torch.tensor([[0, 1, 2, -1]] * 3 + [[3, 4, 5, 6]] * 4)
    other = torch.tensor([[3, 4, 5, 6]] * 3 + [[0, -1, 1, 2]] * 4)
    sparse = attention.Shortlisted(3, own, other, torch.zeros(7, 4, 8), torch.zeros(7, 4))
    inputs, kept = torch.randn(3, 7, 2, 4), torch.tensor([1, 0, 1, 1, 1, 0, 1]).bool()
    found, expected = (
        graph.only(kept).attend(*inputs[:, kept], across) for graph in (sparse, attention.Complete(3))
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_weighted_eight_point_fit_ignores_matches_of_no_weight():
    space = torch.rand(60, 3) + torch.tensor([-0.5, -0.5, 1])
    moved = space + torch.tensor([0.3, 0.1, 0.05])
    points = torch.cat([x[:, :2] / x[:, 2:] for x in (space, moved)], 1).T[None].clone()
    points[0, 2:, 40:] = torch.randn(2, 20)
    distances = sampson(eight_point(points, (torch.arange(60) < 40)[None])[0], points)[0].sqrt()
    assert distances[:40].max() < 2e-3 < 0.1 < distances[40:].median()


@pytest.mark.parametrize(
    "make", [lambda: PointCNNetwork(width=8, depth=2), lambda: OANetNetwork(width=8, depth=1, clusters=5)]
)
def test_filters_ignore_the_order_of_matches_but_not_their_company(make):
    network, rows, order = make().eval().requires_grad_(False), torch.randn(1, INPUTS, 50), torch.randperm(50)
    logits = network(rows)[-1]
    np.testing.assert_allclose(network(rows[..., order])[-1], logits[:, order], atol=1e-3)
    assert not torch.allclose(network(rows[..., :25])[-1], logits[:, :25], atol=1e-2)

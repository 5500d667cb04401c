from types import SimpleNamespace

from tiepoint.tasks.collection.pairs.matching import _Batched


def test_batched_answers_are_right_whatever_is_asked():
    alone = []
    matcher = SimpleNamespace(
        match=lambda a, b, ratio, mutual: alone.append(a) or (a, b, ratio),
        match_all=lambda sides, ratio, mutual: ((a, b, ratio) for a, b in sides),
    )
    batched = _Batched(matcher, [(0, 1), (2, 3), (4, 5), (6, 7)])
    for a, b, ratio in [(0, 1, 0.8), (2, 3, 0.9), (4, 5, 0.8), (4, 5, 0.8), (8, 9, 0.8), (6, 7, 0.8)]:
        assert batched.match(a, b, ratio=ratio, mutual=True) == (a, b, ratio)
    assert alone == [2, 4, 8, 6]

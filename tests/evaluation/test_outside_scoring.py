"""Our errors and areas beside those of a scorer that shares no code with the package."""

import runpy

import pytest

import tiepoint as tp
from tiepoint.pipeline.pairing import Pairing

COUNT = 500


@pytest.mark.parametrize(
    ("name", "scene", "key"),
    [("planar", "oxford/graf", "ransac_error"), ("hard3d", "poses/templeRing", "pose_error")],
)
def test_the_outside_scorer_agrees(shared, name, scene, key):
    score, root = runpy.run_path(shared.parent / "tools/score.py"), shared / "eval"

    def method(a, b, model, cameras):
        first, second = (tp.extract(path, "sift", max_features=COUNT) for path in (a, b))
        pairing = Pairing.checked(filters=())
        evidence = pairing.search(first, second, None).passing(())
        found = tp.estimate(
            *(side.xy for side in evidence.pairs),
            model=model,
            cameras=cameras,
            scores=evidence.matches.scores,
            sizes=(first.size, second.size),
            uncertainty=False,  # the protocol scores every pose
        )
        return (
            ((found.rotation, found.translation) if cameras else found.matrix, None, None) if found else None
        )

    result, errors = tp.evaluate(root / scene, "sift", max_features=COUNT, max_pairs=5), []
    for row in result.rows:
        truth = "cameras.json" if name == "hard3d" else f"H1to{row['b'][3]}p"
        files = {"a": row["a"], "b": row["b"], "truth": truth}
        errors.append(score["error"](method, root / scene, {"set": name} | files))
    assert [row[key] for row in result.rows] == pytest.approx(errors, abs=1e-3) and min(errors) < 5
    areas = {k.replace("auc", "auc@"): v for k, v in score["summary"](name, errors).items() if "auc" in k}
    assert {k: result.summary["sift"][k] for k in areas} == pytest.approx(areas, abs=0.06)

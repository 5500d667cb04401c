"""Running a fitted recipe."""

import time
from pathlib import Path
from typing import Any

from tiepoint.catalogue.entries import LEARNED
from tiepoint.core.files import partial_folder
from tiepoint.evaluation.protocols.patch_pairs import false_positive_rate
from tiepoint.formats.weights.files import SUFFIX, Weights, write_weights
from tiepoint.networks.runtime.fitted import ROLE
from tiepoint.training.fitted.material import Material, read_grey
from tiepoint.training.job import Job
from tiepoint.training.pictures import gather

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 30


def fit(job: Job) -> dict[str, Any]:
    """Runs a recipe, scores its descriptor on held-out pictures, writes the file and returns its record."""
    recipe, seed, report = job.recipe, job.seed, job.report
    run, usual = LEARNED[recipe].recipe
    greys = gather(read_grey, job, job.scenes or usual)
    held = min(max(round(len(greys) * _HELD_OUT_SHARE), 1), _MOST_HELD_OUT)
    tests = list(Material(greys[:held], seed, 0, report).pairs())
    job.warn_of_replacing()
    report(f"fitting {recipe} to {len(greys) - held:,} pictures")
    start = time.perf_counter()
    tensors, steps = run(Material(greys[held:], seed, 60 * job.minutes, report))
    record: dict[str, Any] = {
        "recipe": recipe,
        "role": ROLE,
        "licence": job.licence,
        "training": {"seed": seed, "seconds": round(time.perf_counter() - start, 1), "steps": int(steps)},
        "data": {
            "credit": job.credit,
            "kind": "photographs",
            "pictures": len(greys) - held,
            "held_out": held,
        },
    }
    with partial_folder(job.output.parent) as trials:  # what is scored is what a user will load
        write_weights(Weights(tensors, record), trial := Path(trials, recipe + SUFFIX))
        record["held_out_fpr95"] = false_positive_rate(LEARNED[recipe](weights=trial), tests)
    write_weights(Weights(tensors, record), job.output)
    return record

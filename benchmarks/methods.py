"""Measures every method of the catalogue, and writes docs/methods.md and its plot.

    python benchmarks/methods.py OXFORD [--keep-times]

OXFORD holds the eight sequences. Accuracy is kept on disk, and measured again only for methods whose output
has changed. The page's prose is in methods_page.md.
"""

import argparse
import string
import sys
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from comparing import CACHE, PROBE, behaviour, in_parallel, keep_freed_pages, kept, milliseconds, one_thread
from methods_plot import write_plot

import tiepoint as tp
from tiepoint.catalogue.entries import SHORTHANDS
from tiepoint.catalogue.entry import INVARIANCES
from tiepoint.compute.target import TARGET
from tiepoint.evaluation.datasets.layouts import read_scenes, recognise
from tiepoint.evaluation.results.tables import Row, as_markdown
from tiepoint.formats.image.writing import write_image
from tiepoint.imaging.scale_space import PreparedImage
from tiepoint.pipeline.method import resolve_method
from tiepoint.pipeline.pairing import Pairing

HERE, ALL = Path(__file__).resolve().parent, tp.methods()
COUNT, TIMED_COUNT = 300, 1000
FEW = (3, 5)  # the images of a sequence that matchers and filters see beside the first
CHAINS = [
    "dog+tienet",
    "dog+tienet-large",
    "dog+affnet+orinet+hardnet",
    "hessian-affine+tienet",
    "orb+tienet",
]
COLUMNS = {
    "whole": {"matching_score": "Matching score", "matches": "Matches", "auc@5": "AUC"},
    "detector": {
        "repeatability": "Repeat.",
        "point_repeatability": "Point repeat.",
        "matching_score": "Matching score",
        "auc@5": "AUC",
    },
    "refiner": {
        "repeatability": "Repeat.",
        "matching_score": "Matching score",
        "nn_map": "mAP",
        "auc@5": "AUC",
    },
    "descriptor": {"nn_map": "mAP", "auc@5": "AUC"},
    "matcher": {"precision": "Precision", "recall": "Recall", "auc@5": "AUC", "dlt_auc@10": "AUC by DLT"},
}


@dataclass(frozen=True)
class Case:
    """One row of one table: the part that it is about, within a whole chain."""

    role: str
    name: str
    method: str
    matcher: str = "nearest"
    filters: tuple[str, ...] = ()

    @property
    def entry(self) -> Any:
        if self.role == "matcher":
            return ALL.filters[self.filters[0]] if self.filters else ALL.matchers[self.matcher]
        return None if self.role == "whole" else getattr(ALL, f"{self.role}s")[self.name]


def accepted(method: str, matcher: str = "nearest") -> bool:
    try:
        tp.match(PROBE, PROBE, method=method, matcher=matcher, max_features=5, effort="fast")
    except tp.TiepointError:
        return False
    return True


def cases() -> list[Case]:
    found = [Case("whole", name, name) for name in [*CHAINS, *SHORTHANDS]]
    found += [Case("detector", name, f"{name}+rootsift") for name in ALL.detectors]
    found += [Case("refiner", name, f"dog+{name}+rootsift") for name in ALL.refiners]
    found += [
        Case("descriptor", name, f"dog+{name}" if accepted(f"dog+{name}") else name)
        for name in ALL.descriptors
    ]
    for method in ("rootsift", "tienet", "superpoint"):
        for name, entry in ALL.matchers.items():
            # Networks that compare patches are slow, and make little use of the descriptor.
            wanted = method == "rootsift" or not isinstance(entry(), tp.Reranker)
            if wanted and not name.endswith(method) and accepted(method, name):
                found.append(Case("matcher", f"{method}+{name}", method, name))
        found += [Case("matcher", f"{method}+{name}", method, filters=(name,)) for name in ALL.filters]
    return found


def halve(oxford: Path, cache: Path) -> Path:
    """Copies the sequences at half their size: whole to `all`, and in part to `few`."""
    half, root = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]]), cache / "halved"
    for name, scene in read_scenes(*recognise(oxford), None, None, None, 0).items():
        for number, path in enumerate(scene.images.values(), 1):
            pixels = tp.read_image(path).pixels
            even = pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2]
            for part in ("all", "few") if number in (1, *FEW) else ("all",):
                (folder := root / part / name).mkdir(parents=True, exist_ok=True)
                write_image(
                    cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
                    folder / f"img{number}.png",
                )
                if number > 1:
                    matrix = np.loadtxt(path.with_name(f"H1to{number}p"))
                    np.savetxt(folder / f"H1to{number}p", half @ matrix @ np.linalg.inv(half))
    return root


def identity(case: Case) -> tuple:
    """What changes when the case's code or weights do."""
    key = resolve_method(case.method).name, COUNT, behaviour(tp.extract(PROBE, case.method, max_features=30))
    if case.role != "matcher":
        return key
    options = {"method": case.method, "matcher": case.matcher, "filters": case.filters, "effort": "fast"}
    matches = tp.match(PROBE, PROBE[::-1, ::-1] // 2 + PROBE // 2, max_features=40, **options).matches
    weights = files("tiepoint") / f"weights/{case.entry.preset.get('weights')}.safetensors"
    return *key, case.name, FEW, np.asarray(matches).tolist(), weights.is_file() and weights.read_bytes()


def accuracy(halved: Path, cache: Path, case: Case) -> Row:
    def measure() -> Row:
        chain = "+".join([case.method, case.matcher, *case.filters])
        result = tp.evaluate(halved / ("few" if case.role == "matcher" else "all"), chain, max_features=COUNT)
        return result.summary[chain] | {
            "scenes": {row["scene"]: row["repeatability"] for row in result.table("scene")}
        }

    return kept(cache, identity(case), measure)


def chance(halved: Path) -> Row:
    """The repeatability of DoG's regions when those of each image are dealt other places."""
    random = np.random.default_rng(0)

    def scattered(pixels: np.ndarray) -> tp.Keypoints:
        found = tp.detect(pixels, max_features=COUNT)
        return tp.Keypoints(random.random((len(found), 2)) * pixels.shape[1::-1], found.frames, found.scores)

    return tp.evaluate(halved / "all", scattered).summary["scattered"]


def timing(case: Case, images: list[tp.Image]) -> float:
    """Of the case's own part alone. Descriptors and refiners are given the pyramid."""
    method, image = resolve_method(case.method), images[0]
    if case.role in ("whole", "detector"):
        call = partial(
            tp.extract if case.role == "whole" else tp.detect, image, case.method, max_features=TIMED_COUNT
        )
    elif case.role == "matcher":
        pairing = Pairing.checked(matcher=case.matcher, filters=case.filters)
        a, b = (tp.extract(side, case.method, max_features=TIMED_COUNT) for side in images)
        spaces = tuple(PreparedImage(side, PreparedImage(side).pyramid) for side in images)

        def call() -> object:
            return pairing.search(a, b, spaces).passing(pairing.filters)

    else:
        detector = tp.Dog(upright=True) if case.role == "refiner" else case.method
        keypoints, pyramid = (
            tp.detect(image, detector, max_features=TIMED_COUNT),
            PreparedImage(image).pyramid,
        )
        step = case.entry().refine if case.role == "refiner" else method.descriptor.describe

        def call() -> object:
            return step(PreparedImage(image, pyramid), keypoints)

    identity(case)  # loads its kernels
    return milliseconds(call, seconds=0.1)[0]


def table(role: str, figures: dict[Case, Row]) -> str:
    rows = []
    for case, own in figures.items():
        if case.role == role:
            row = {"Name": case.name + (" †" if own["torch"] else "")}
            if role in ("detector", "descriptor"):
                row["Invariant"] = case.entry.marks
            if role == "descriptor":
                row["Bytes"] = own["bytes"]
            row |= {title: own[key] for key, title in COLUMNS[role].items()} | {"ms": own["ms"]}
            rows.append(row | ({"What it is": case.entry.summary} if case.entry else {}))
    return as_markdown(rows).strip()


class Figures(dict):
    """The template's fields. `${descriptor nn_map sift orb}` ranks those rows by that measure."""

    def __init__(self, figures: dict[Case, Row], **fields: Any) -> None:
        super().__init__(fields)
        self.rows = {(case.role, case.name): own for case, own in figures.items()}

    def __missing__(self, key: str) -> str:
        role, measure, *names = key.split()
        values = {name: self.rows[role, name][measure] for name in names if (role, name) in self.rows}
        return ", ".join(
            f"`{name}` {values[name]:.0f}" for name in sorted(values, key=values.get, reverse=True)
        )


class Page(string.Template):
    braceidpattern = r"[^}]+"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("oxford", type=Path)
    parser.add_argument("--jobs", type=int, default=2, help="processes for accuracy")
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--keep-times", action="store_true", help="reuse the times of unchanged methods too")
    parser.add_argument("--processor", default="an AMD EPYC (Zen 4)", help="as the page names it")
    parser.add_argument("--docs", type=Path, default=HERE.parent / "docs")
    args = parser.parse_args()
    one_thread()
    keep_freed_pages()
    chosen, halved, figures = cases(), halve(args.oxford, args.cache), {}
    for case, own in zip(
        chosen, in_parallel(partial(accuracy, halved, args.cache), chosen, args.jobs), strict=True
    ):
        figures[case] = own
        print(f"{len(figures)} of {len(chosen)}: {case.role} {case.name}", file=sys.stderr, flush=True)
    images = [tp.read_image(min((args.oxford / "graf").glob(f"img{number}.*"))) for number in (1, 2)]
    # A case's runs lie a minute apart, so that one slow spell of the machine does not spoil them all.
    rounds = [{case: timing(case, images) for case in figures} for _ in range(0 if args.keep_times else 3)]

    def best_time(case: Case) -> float:
        return min(times[case] for times in rounds) if rounds else timing(case, images)

    for case, own in figures.items():
        own["ms"] = kept(args.cache, (case, identity(case)), partial(best_time, case), again=bool(rounds))
        own["bytes"] = tp.extract(PROBE, case.method, max_features=1).descriptors.nbytes
        parts = [
            *case.method.split("+"),
            case.matcher,
            *case.filters,
        ]
        own["torch"] = any(role[part].extra for role in vars(ALL).values() for part in parts if part in role)

    by_scene = [
        {"Name": case.name} | own["scenes"] for case, own in figures.items() if case.role == "detector"
    ]
    fields = Figures(
        figures,
        **{role: table(role, figures) for role in COLUMNS},
        sequences=as_markdown(by_scene).strip(),
        chance=f"{chance(halved)['repeatability']:.0f}",
        marks="; ".join(f"{word[0].upper()}, {meaning}" for word, meaning in INVARIANCES.items()),
        count=COUNT,
        timed_count=f"{TIMED_COUNT:,}",
        processor=f"{args.processor} with {TARGET.name}",
    )
    (args.docs / "images").mkdir(exist_ok=True)
    write_plot(
        [(case.role, case.name, own) for case, own in figures.items()], args.docs / "images/methods.png"
    )
    (args.docs / "methods.md").write_text(Page((HERE / "methods_page.md").read_text()).substitute(fields))


if __name__ == "__main__":
    main()

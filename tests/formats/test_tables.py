"""The quick conversions between numbers and text, against Python's own."""

import io
import json

import numpy as np
import pytest

import tiepoint as tp
from tiepoint.formats.results.records import record
from tiepoint.formats.text import tables


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK", 37)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "f8", "?"])
def test_files_hold_the_text_that_python_would_write(tmp_path, dtype):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 7)) * 10.0 ** rng.integers(-9, 20, (30, 7))
    values[0] = 0, -0.0, 1e-4, 1e6, 1e16, np.nan, -np.inf
    with np.errstate(over="ignore"):
        rows = (values if "f" in dtype else rng.integers(-9, 256, values.shape)).astype(dtype)
    features = tp.Features(tp.Keypoints.from_points(rng.random((30, 2)), angles=rng.random(30)), rows)
    for suffix in "json", "csv":
        tp.save(features, tmp_path / f"a.{suffix}")
    assert (tmp_path / "a.json").read_text() == json.dumps(record(features)) + "\n"
    cells = [line.split(",")[9:] for line in (tmp_path / "a.csv").read_text().splitlines()[1:]]
    assert cells == [["" if x is None else str(x) for x in row] for row in record(features)["descriptors"]]


def numbers_of(text):
    return np.concatenate(list(tables.numbers_of(io.StringIO(text)))).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_numbers_are_read_as_python_reads_them(seed):
    rng = np.random.default_rng(seed)
    words = [
        "0",
        "7",
        "10",
        "99",
        "007",
        "255",
        "999",
        "1000",
        "-5",
        "+12",
        "1.5",
        ".25",
        "3.",
        "1e2",
        "2E-11",
    ]
    gaps = [" ", " ", " ", "  ", "\t", "\n", "\r\n", "\u00a0"]
    text = "".join(rng.choice(gaps) + rng.choice(words) for _ in range(200))[seed % 2 :] + " " * (seed % 3)
    assert numbers_of(text) == [float(word) for word in text.split()]


@pytest.mark.parametrize("word", ["1,5", "x1", "1x", "1\x002", "-", "1" * 99])
def test_other_words_are_refused(word):
    with pytest.raises(tp.TiepointError, match="only numbers"):
        numbers_of(f"1 2 {word} 3")

"""Every public call is documented in one form, and a class name has one meaning."""

import ast
import inspect
from collections import Counter
from pathlib import Path

import pytest

import tiepoint as tp


@pytest.mark.parametrize("name", [name for name in tp.__all__ if name.islower()])
def test_a_public_call_has_args_returns_and_an_example(name):
    signature, text = inspect.signature(call := getattr(tp, name)), inspect.getdoc(call)
    assert "\nArgs:\n" in text or not signature.parameters
    assert "\nReturns:\n" in text or signature.return_annotation is None
    assert f"tp.{name}(" in text.partition("\nExample:")[2]


def test_no_two_classes_share_a_name():
    modules = (ast.parse(path.read_bytes()) for path in Path(tp.__file__).parent.rglob("*.py"))
    names = Counter(x.name for module in modules for x in module.body if isinstance(x, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []

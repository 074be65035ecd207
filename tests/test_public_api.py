"""The public names and signatures are a promise. Run this file as a script to list additions."""

import dataclasses
import inspect
import re
from functools import cached_property
from pathlib import Path

from pages import ROOT

import bayesnoise as bn

PINNED = Path(__file__).parent / "reference" / "public_api.txt"
# Users never construct these, so their constructors may change.
RESULTS = """
Audit Certificate ClassConditional Comparison Consensus Difference Evaluation FixedPoint
GroupedComparison GroupedPosterior HalfSpace Hypothesis HypothesisClass LabelNoise LambdaPath
LeaveOneOut MixtureTally NoiseRate Posterior Question Simulation Split Tree TreeTally TrueLabels
VoteEstimate
"""
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (bn, bn.bounds, bn.pymc, bn.theory)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


def signature(function):
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if not each.name.startswith("_") and each.name != "self"
    ]
    return str(inspect.Signature(parameters))


def members(cls):
    fields = (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    found = dict.fromkeys(fields, "")
    for base in reversed(cls.__mro__):
        for name, value in vars(base).items() if base.__module__.startswith("bayesnoise") else ():
            if isinstance(value, property | cached_property):
                found[name] = ""
            elif isinstance(value, classmethod | staticmethod) or inspect.isfunction(value):
                found[name] = signature(getattr(cls, name))
    return [name + text for name, text in sorted(found.items()) if not name.startswith("_")]


def listing():
    for name, value in PUBLIC.items():
        if not inspect.isclass(value):
            yield name + signature(value)
            continue
        made_by_users = value.__name__ not in RESULTS.split()
        has_init = made_by_users and value.__init__.__class__.__name__ == "function"
        yield name + (signature(value.__init__) if has_init else "")
        yield from (f"{name}.{member}" for member in members(value))


def test_names_and_signatures_are_as_pinned():
    assert list(listing()) == PINNED.read_text().splitlines()


def test_every_public_object_has_an_example_and_is_in_the_manual():
    manual = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name, value in PUBLIC.items() if ">>>" not in value.__doc__] == []
    assert [name for name in PUBLIC if not re.search(rf"[`.]{name.split('.')[-1]}`", manual)] == []


def test_every_returned_type_is_public():
    public_names = {name.split(".")[-1] for name in PUBLIC}
    classes = {
        name
        for path in Path(bn.__file__).parent.rglob("*.py")
        for name in re.findall(r"^class (\w+)", path.read_text(encoding="utf-8"), flags=re.M)
    }
    returned = set()
    for value in PUBLIC.values():
        found = inspect.getmembers_static(value) if inspect.isclass(value) else [("", value)]
        for name, member in found:
            function = getattr(member, "fget", getattr(member, "func", member))
            if inspect.isfunction(function) and not name.startswith("_"):
                returned.update(re.findall(r"\w+", str(function.__annotations__.get("return"))))
    assert {"Posterior", "Difference"} <= returned
    assert (returned & classes) - public_names == set()


if __name__ == "__main__":
    PINNED.write_text("\n".join(listing()) + "\n")

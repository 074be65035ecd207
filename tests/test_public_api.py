"""The public names and signatures are a promise. Run this file as a script to list additions."""

import dataclasses
import inspect
from functools import cached_property
from pathlib import Path

from pages import ROOT

import bayesnoise as bn
from bayesnoise._analyses.class_conditional import ClassConditional
from bayesnoise._analyses.compare import Comparison
from bayesnoise._analyses.lambda_path import LambdaPath
from bayesnoise._analyses.noise_rate import NoiseRate
from bayesnoise._posterior.certificate import Certificate
from bayesnoise._posterior.loo import LeaveOneOut
from bayesnoise._posterior.vote_estimate import VoteEstimate
from bayesnoise._real_labels.annotators.consensus import Consensus
from bayesnoise._real_labels.label_noise import LabelNoise
from bayesnoise._rules.empirical_bayes import FixedPoint
from bayesnoise.theory._coverage import Simulation

PINNED = Path(__file__).parent / "reference" / "public_api.txt"
# Users never import these, but they rely on their attributes.
RESULTS = [
    Certificate,
    ClassConditional,
    Comparison,
    Consensus,
    FixedPoint,
    LabelNoise,
    LambdaPath,
    LeaveOneOut,
    NoiseRate,
    Simulation,
    VoteEstimate,
]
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
    for name, value in (PUBLIC | {cls.__name__: cls for cls in RESULTS}).items():
        if not inspect.isclass(value):
            yield name + signature(value)
            continue
        made_by_users = value not in [*RESULTS, bn.Posterior, bn.pymc.Audit, bn.HypothesisClass]
        has_init = made_by_users and value.__init__.__class__.__name__ == "function"
        yield name + (signature(value.__init__) if has_init else "")
        yield from (f"{name}.{member}" for member in members(value))


def test_names_and_signatures_are_as_pinned():
    assert list(listing()) == PINNED.read_text().splitlines()


def test_every_public_object_has_an_example_and_is_in_the_manual():
    manual = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name, value in PUBLIC.items() if ">>>" not in value.__doc__] == []
    assert [name for name in PUBLIC if f"`{name.split('.')[-1]}" not in manual] == []


if __name__ == "__main__":
    PINNED.write_text("\n".join(listing()) + "\n")

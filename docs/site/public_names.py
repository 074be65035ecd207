"""What the package makes public, read from each module's ``__all__``."""

import dataclasses
import inspect
import re
from functools import cache, cached_property
from types import FunctionType, ModuleType
from typing import Any

from numpydoc.docscrape import NumpyDocString, Parameter

import bayesnoise


def members_of(module: ModuleType) -> dict[str, Any]:
    """Return what a module exports, by full name."""
    return {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}


@cache
def public_modules() -> list[ModuleType]:
    """Return the package, and the modules that it exports."""
    return [bayesnoise, *filter(inspect.ismodule, members_of(bayesnoise).values())]


@cache
def public_objects() -> dict[str, Any]:
    """Return every public function and class, by full name."""
    members = [item for module in public_modules() for item in members_of(module).items()]
    return {name: value for name, value in members if not inspect.ismodule(value)}


@cache
def public_classes() -> dict[str, type]:
    """Return every public class, by full name."""
    return {name: value for name, value in public_objects().items() if inspect.isclass(value)}


def classes_named_in(text: str) -> list[str]:
    """Return the full names of the public classes that a type or its description names."""
    words = re.findall(r"\w+", text)
    return [name for name in public_classes() if name.rpartition(".")[2] in words]


def sections_of(value: Any) -> NumpyDocString:
    """Return a docstring by its sections."""
    return NumpyDocString(inspect.getdoc(value) or "")


def takes_arguments(value: Any) -> bool:
    """Return whether users call it. They build only the classes whose parameters are documented."""
    return not inspect.isclass(value) or bool(sections_of(value)["Parameters"])


def results_of(function: Any) -> list[str]:
    """Return the public classes that a function's annotation says it returns."""
    annotation = getattr(function, "__annotations__", {}).get("return", "")
    return classes_named_in(re.sub(r"Callable\[.*", "", str(annotation)))


def own_bases(cls: type) -> list[type]:
    """Return a class and those of its ancestors that this package defines."""
    return [base for base in cls.__mro__ if base.__module__.startswith("bayesnoise")]


def definitions_of(cls: type) -> dict[str, Any]:
    """Return what a class and its ancestors define under public names."""
    names = [name for base in own_bases(cls) for name in vars(base) if not name.startswith("_")]
    return {name: inspect.getattr_static(cls, name) for name in names}


@cache
def methods_of(cls: type) -> dict[str, Any]:
    """Return the public methods of a class, inherited ones too."""
    # This leaves out the descriptors that scikit-learn and PyMC add to their subclasses.
    kinds = (FunctionType, classmethod, staticmethod)
    names = [name for name, value in definitions_of(cls).items() if isinstance(value, kinds)]
    return {name: getattr(cls, name) for name in sorted(names)}


@cache
def attributes_of(cls: type) -> dict[str, Parameter]:
    """Return the type and description of each public attribute, inherited ones too.

    They are the fields, the entries under "Attributes" in the docstrings, and the properties.
    """
    attributes = {}
    for base in reversed(own_bases(cls)):
        for entry in sections_of(base)["Attributes"]:
            attributes.update(dict.fromkeys(re.split(r",\s*", entry.name), entry))
    for name, value in definitions_of(cls).items():
        is_property = inspect.isdatadescriptor(value) or isinstance(value, cached_property)
        if is_property and (text := inspect.getdoc(getattr(cls, name))):
            results = results_of(getattr(value, "fget", None) or getattr(value, "func", None))
            kind = " or ".join(result.rpartition(".")[2] for result in results)
            attributes[name] = Parameter(name, kind, text.splitlines())
    # A field that the constructor documents needs no second entry.
    parameters = ", ".join(entry.name for entry in sections_of(cls)["Parameters"]).split(", ")
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if not field.name.startswith("_") and field.name not in parameters:
            attributes.setdefault(field.name, Parameter(field.name, "", []))
    return {name: entry for name, entry in attributes.items() if name not in methods_of(cls)}

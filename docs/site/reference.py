"""The reference: a page for each public function and class, written from its docstring.

Each is described under the name that users import, so no private path or field appears.
"""

import inspect
import re
import textwrap
from types import ModuleType
from typing import Any

from navigation import guide_to
from numpydoc.docscrape import Parameter
from numpydoc.docscrape_sphinx import SphinxDocString
from public_names import (
    attributes_of,
    members_of,
    methods_of,
    public_classes,
    public_modules,
    public_objects,
    results_of,
    sections_of,
    takes_arguments,
)
from sources import contents, write


def page_of(name: str) -> str:
    """Return an object's page. On some disks `audit` and `Audit` would otherwise be one file."""
    return f"{name}-class" if name in public_classes() else name


def heading(title: str, line: str = "=") -> str:
    """Return a title in reStructuredText."""
    return f"{title}\n{line * len(title)}\n\n"


def directive(kind: str, argument: str, body: str, *options: str) -> str:
    """Return a directive in reStructuredText."""
    inside = "\n".join([*options, "", body])
    return f".. {kind}:: {argument}\n{textwrap.indent(inside, '   ')}\n\n"


def table(rows: dict[str, str]) -> str:
    """Return a table of links to objects, given by full name, each with its summary."""
    lines = [f"* - :py:obj:`~{name}`\n  - {summary}" for name, summary in rows.items()]
    return directive("list-table", "", "\n".join(lines), ":class: names")


def summary_of(value: Any) -> str:
    """Return the first paragraph of a docstring, on one line."""
    return " ".join(sections_of(value)["Summary"])


def with_linked_types(entries: list[Parameter]) -> list[Parameter]:
    """Mark the public classes among the types as code, which `links` then links."""
    names = "|".join(name.rpartition(".")[2] for name in public_classes())
    pattern = rf"(?<![`\w.])(?:bn\.)?({names})(?![`\w])"
    return [entry._replace(type=re.sub(pattern, r"``\1``", entry.type)) for entry in entries]


def docstring(text: str) -> str:
    """Return a docstring in reStructuredText, without the attributes, which have entries."""
    sections = SphinxDocString(text)
    sections["Attributes"] = []
    for section in ("Parameters", "Returns", "Raises", "Warns"):
        sections[section] = with_linked_types(sections[section])
    return str(sections)


def signature(value: Any) -> str:
    """Return the public arguments with their defaults, and the public class of the result."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(value).parameters.items()
        if not name.startswith("_") and name not in ("self", "cls")
    ]
    results = " | ".join(f"~{name}" for name in results_of(value))
    return f"{inspect.Signature(parameters)} -> {results}".removesuffix(" -> ")


def function_entry(kind: str, name: str, function: Any) -> str:
    """Return the entry of a function or method."""
    return directive(kind, name + signature(function), docstring(inspect.getdoc(function) or ""))


def attribute_entry(name: str, entry: Parameter) -> str:
    """Return the entry of an attribute."""
    (entry,) = with_linked_types([entry])
    kind = f".. rst-class:: type\n\n{entry.type}\n\n" if entry.type else ""
    return directive("py:attribute", name, kind + docstring("\n".join(["", *entry.desc])))


def relatives(name: str, cls: type) -> str:
    """Return sentences on what returns a class, and on its public ancestors and descendants."""
    others = {other: value for other, value in public_classes().items() if value is not cls}
    makers = [
        maker
        for maker, value in public_objects().items()
        if inspect.isfunction(value) and name in results_of(value)
    ]
    for owner, value in others.items():
        own = {key: method for key, method in methods_of(value).items() if key in vars(value)}
        makers += [f"{owner}.{key}" for key, method in own.items() if name in results_of(method)]
    groups = {
        "Returned by": makers,
        "A kind of": [other for other, value in others.items() if value in cls.__mro__],
        "Its kinds are": [other for other, value in others.items() if cls in value.__mro__],
    }
    sentences = [
        f"{opening} {', '.join(map(link_to, names))}." for opening, names in groups.items() if names
    ]
    return " ".join(sentences) + "\n\n"


def link_to(name: str) -> str:
    """Return a link to an object, without the package's name."""
    return f":py:obj:`{name.removeprefix('bayesnoise.')} <{name}>`"


def class_entry(name: str, cls: type) -> str:
    """Return the entry of a class, with its attributes and methods."""
    short = name.rpartition(".")[2]
    arguments = signature(cls) if takes_arguments(cls) else ""
    text = directive("py:class", short + arguments, docstring(inspect.getdoc(cls)))
    text += relatives(name, cls)
    if attributes := attributes_of(cls):
        text += heading("Attributes", "-")
        text += "".join(attribute_entry(f"{short}.{key}", each) for key, each in attributes.items())
    if methods := methods_of(cls):
        text += heading("Methods", "-")
        text += table({f"{name}.{key}": summary_of(each) for key, each in methods.items()})
        for key, method in methods.items():
            text += function_entry("py:method", f"{short}.{key}", method)
    return text


def add_object(name: str, value: Any) -> None:
    """Write the page of one function or class."""
    module, _, short = name.rpartition(".")
    text = heading(short) + f".. py:currentmodule:: {module}\n\n"
    if guide := guide_to(name):
        text += f"Guide: :doc:`/{guide}`\n\n"
    if inspect.isclass(value):
        text += class_entry(name, value)
    else:
        text += function_entry("py:function", short, value)
    write(f"reference/{page_of(name)}.rst", text)


def add_module(module: ModuleType) -> None:
    """Write a module's page, which lists its functions and classes."""
    names = sorted(members_of(module).keys() & public_objects().keys(), key=str.swapcase)
    text = heading(module.__name__) + f".. py:module:: {module.__name__}\n\n"
    text += f"{inspect.getdoc(module)}\n\n"
    text += table({name: summary_of(public_objects()[name]) for name in names})
    text += directive("toctree", "", "\n".join(map(page_of, names)), ":hidden:")
    write(f"reference/{module.__name__}.rst", text)


def add() -> None:
    """Write the reference, and list its modules on the API page."""
    for module in public_modules():
        add_module(module)
    for name, value in public_objects().items():
        add_object(name, value)
    pages = [f"reference/{module.__name__}" for module in public_modules()]
    write("api.md", "\n## Every name, by module\n" + contents(pages))

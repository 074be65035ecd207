"""Link each public name that a page writes as code to its entry in the reference.

A name such as ``label_noise``, ``bn.pymc.sample`` or ``Posterior.vote`` has one meaning. A member
alone, such as ``plot()`` or ``noise.rate``, may belong to several classes or modules. It goes to
the one that the nearest text is about, and stays plain where that is not clear.
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from docutils import nodes
from public_names import (
    attributes_of,
    methods_of,
    public_classes,
    public_modules,
    public_objects,
    results_of,
    takes_arguments,
)
from sphinx import addnodes
from sphinx.application import Sphinx

CODE = re.compile(r"(?P<name>[A-Za-z_][\w.]*)(?P<call>\(.*\))?", re.S)
OTHER_PACKAGES = {"az", "da", "dd", "np", "pd", "pl", "plt", "pm", "pt", "xr"}
OTHER_PACKAGES |= {"arviz", "dask", "numpy", "pandas", "scipy", "sklearn", "stats", "xarray"}


@cache
def owners() -> dict[str, list[str]]:
    """Return the modules and classes that have each short name."""
    found = defaultdict(list)
    for name in [*public_objects(), *(module.__name__ for module in public_modules()[1:])]:
        module, _, short = name.rpartition(".")
        found[short].append(module)
    for name, cls in public_classes().items():
        for member in [*attributes_of(cls), *methods_of(cls)]:
            found[member].append(name)
    return dict(found)


def parameters_of(name: str) -> set[str]:
    """Return the arguments' names of a public function, or of a class and its methods."""
    value = public_objects()[name]
    functions = list(methods_of(value).values()) if inspect.isclass(value) else []
    if takes_arguments(value):
        functions.append(value)
    return {key for function in functions for key in inspect.signature(function).parameters}


@cache
def all_parameters() -> set[str]:
    """Return the name of every argument of every public function."""
    return set().union(*map(parameters_of, public_objects()))


@cache
def subjects_of(text: str) -> set[str]:
    """Return the modules and classes that a text names, or whose makers it names."""
    words = set(re.findall(r"\w+", text))
    subjects = {
        module.__name__
        for module in public_modules()
        if re.search(rf"(`|bn\.){module.__name__.rpartition('.')[2]}\b", text)
    }
    for name, value in public_objects().items():
        if name.rpartition(".")[2] in words:
            subjects.update([name] if inspect.isclass(value) else results_of(value))
    return subjects


def code_in(node: nodes.Element) -> str:
    """Return all the code in a part of a page, each piece after a backtick."""
    pieces = node.findall(lambda each: isinstance(each, nodes.literal | nodes.literal_block))
    return " ".join(f"`{piece.astext()}" for piece in pieces)


def surroundings(node: nodes.Node) -> Iterator[nodes.Element]:
    """Yield the paragraph around a node, then its row, table, section and page."""
    while (node := node.parent) is not None:
        yield node


def table_subjects(code: nodes.literal) -> set[str]:
    """Return what the first cell of a name's row, and the head of its table, are about."""
    rows = [node for node in surroundings(code) if isinstance(node, nodes.row)]
    if not rows:
        return set()
    first_row = next(rows[0].parent.parent.findall(nodes.row))
    return subjects_of(code_in(rows[0][0])) | subjects_of(code_in(first_row))


def common_owner(candidates: list[str]) -> str | None:
    """Return the only candidate, or the class from which all the others inherit."""
    classes = public_classes()
    for name in candidates:
        heirs = [other for other in candidates if other != name]
        if all(classes.get(name) in getattr(classes.get(heir), "__mro__", ()) for heir in heirs):
            return name
    return None


def nearest_owner(candidates: list[str], code: nodes.literal) -> str | None:
    """Return the candidate that the nearest code is about."""
    for part in surroundings(code):
        subjects = subjects_of(code_in(part))
        if about := [name for name in candidates if name in subjects]:
            return common_owner(about) or common_owner(candidates)
    # A name of several words is hardly anything else, but one word may well be.
    is_distinctive = re.match(r"[\w.]*(_|[A-Z])", code.astext())
    return common_owner(candidates) if is_distinctive else None


def classes_of(variable: str, code: nodes.literal) -> set[str]:
    """Return the classes that a variable is named after, or that the page's code assigns to it."""
    assigned = re.findall(rf"\b{variable} = (bn\.[\w.]+)", code_in(code.document))
    return subjects_of(" ".join([variable.capitalize(), *assigned]))


def owner_after(path: list[str], candidates: list[str], code: nodes.literal) -> str | None:
    """Return the owner of a name that follows a module, a class or a variable."""
    if named := [name for name in candidates if f".{name}".endswith("." + ".".join(path))]:
        return named[0]
    if path[0] in OTHER_PACKAGES or path[0][0].isupper():
        return None
    classes = [name for name in candidates if name in public_classes()]
    known = [name for name in classes if name in classes_of(path[-1], code)]
    return common_owner(known) or nearest_owner(classes, code)


def owner_of(short: str, is_call: bool, code: nodes.literal, described: str) -> str | None:
    """Return the owner of a name that stands alone."""
    candidates = owners()[short]
    if described in candidates:
        return described
    if described in public_objects() and short in parameters_of(described):
        return None
    if "bayesnoise" in candidates:
        return "bayesnoise"
    if not is_call and (short in all_parameters() or len(short) == 1):
        # Such a word is as likely to be an argument or a variable, except in a table of names.
        return common_owner([name for name in candidates if name in table_subjects(code)])
    # On a page of the reference, the object's result and its module are the nearest subjects.
    near = [*results_of(public_objects().get(described)), described.rpartition(".")[0]]
    own = [name for name in near if name in candidates]
    return own[0] if own else nearest_owner(candidates, code)


def target_of(code: nodes.literal, described: str) -> str | None:
    """Return the full name that some code stands for, on the page that describes an object."""
    match = CODE.fullmatch(code.astext())
    if match is None:
        return None
    *path, short = re.sub(r"^bn\b", "bayesnoise", match["name"]).split(".")
    if short not in owners():
        return None
    if path:
        owner = owner_after(path, owners()[short], code)
    else:
        owner = owner_of(short, bool(match["call"]), code, described)
    return owner and f"{owner}.{short}"


def can_be_linked(code: nodes.literal) -> bool:
    """Return whether some code is outside every link and heading."""
    closed = (nodes.reference, nodes.title, addnodes.pending_xref, addnodes.download_reference)
    return not any(isinstance(part, closed) for part in surroundings(code))


def link_names(app: Sphinx, page: nodes.document) -> None:
    """Turn the public names of one page into links."""
    described = app.env.docname.removeprefix("reference/").removesuffix("-class")
    codes = [code for code in page.findall(nodes.literal) if can_be_linked(code)]
    for code, target in [(code, target_of(code, described)) for code in codes]:
        if target not in (None, described):
            link = addnodes.pending_xref(
                "", code.deepcopy(), refdomain="py", reftype="obj", reftarget=target, refwarn=True
            )
            code.replace_self(link)

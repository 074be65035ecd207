"""Alternative text for the figures that code draws.

A block or cell describes each of its figures, in order, in a comment on lines of its own::

    # Figure: What it shows, and what to see in it. The text may run on
    # over the comment lines below it.

The site hides the comment, and gives its text to the image. A figure without one fails the build.
"""

import re

from docutils import nodes
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.util.logging import getLogger

COMMENT = re.compile(r"^ *# Figure:(.*(?:\n *#(?! Figure:).*)*)\n?", re.M)


def is_figure(output: NotebookNode) -> bool:
    """Return whether a cell's output is a picture."""
    return any(kind.startswith("image/") for kind in output.get("data", ()))


def take_descriptions(cell: NotebookNode) -> None:
    """Move the descriptions from a cell's code into its metadata."""
    comments = COMMENT.findall(cell.source)
    cell.metadata["figures"] = [re.sub(r"\n *# *", " ", text).strip() for text in comments]
    cell.source = COMMENT.sub("", cell.source).strip("\n")


def describe(app: Sphinx, page: nodes.document) -> None:
    """Give each figure of a page its description."""
    for cell in page.findall(nodes.container):
        if cell.get("nb_element") != "cell_code":
            continue
        images = list(cell.findall(nodes.image))
        descriptions = cell["cell_metadata"]["figures"]
        if len(images) > len(descriptions):
            first_line = next(cell.findall(nodes.literal_block)).astext().splitlines()[0]
            getLogger(__name__).warning(
                f"The code that starts {first_line!r} draws {len(images)} figure(s) and describes "
                f"{len(descriptions)}. Give each a comment that starts '# Figure:'.",
                location=app.env.docname,
            )
        for image, description in zip(images, descriptions, strict=False):
            image["alt"] = description

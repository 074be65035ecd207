"""Sphinx's settings. `build.py` gathers the sources, and then runs it."""

from typing import Any

import figures
import links
import navigation
from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sources import HERE

import bayesnoise

project = "bayesnoise"
release = bayesnoise.__version__
extensions = ["myst_nb"]
default_role = "literal"  # links.py finds the names among these.
exclude_patterns = ["static", "files/**.md"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # build.py runs the guides, side by side.
nb_merge_streams = True

nb_code_prompt_show = "Its code"
nb_code_prompt_hide = "Hide its code"

maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = project
html_static_path = ["static"]
html_css_files = ["site.css"]
html_js_files = ["download.js"]
html_copy_source = False
html_show_copyright = False
html_use_index = False
html_domain_indices = False
html_show_search_summary = False  # Summaries are fetched, which a page on disk may not do.
html_search_scorer = str(HERE / "search-order.js")
html_context = {"default_mode": "light"}  # The figures have white backgrounds.
html_theme_options = {
    "navbar_end": [],
    "footer_start": [],
    "footer_end": [],
    "secondary_sidebar_items": {"**": ["page-toc"], "explorer": [], "gallery": []},
}
html_sidebars: dict[str, list[str]] = {"index": [], "tutorial": [], "explorer": []}
html_math_renderer = "mathml"


def write_mathml(writer: Any, node: nodes.Element) -> None:
    """Write a formula as MathML, which browsers show without fetching a script."""
    writer.body.append(tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app: Any) -> None:
    """Register the formulas' writer, and the steps that each page goes through."""
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    for step in (figures.describe, links.link_names, navigation.index_guide):
        app.connect("doctree-read", step)

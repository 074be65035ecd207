"""Sphinx's settings. `build.py` gathers the sources, and then runs it."""

from typing import Any

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

import bayesnoise

project, release = "bayesnoise", bayesnoise.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "numpydoc"]
default_role = "py:obj"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # build.py runs the guides, side by side.
nb_merge_streams = True

nb_code_prompt_show, nb_code_prompt_hide = "Its code", "Hide its code"

add_module_names = False
autodoc_default_options = {"exclude-members": "set_fit_request, set_score_request"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = project
html_static_path, html_css_files = ["static"], ["site.css"]
html_show_sourcelink = html_show_copyright = False
html_context = {"default_mode": "light"}  # The figures have white backgrounds.
html_theme_options = {"navbar_end": [], "footer_start": [], "footer_end": []}
html_sidebars: dict[str, list[str]] = {"index": [], "tutorial": [], "explorer": []}
html_math_renderer = "mathml"


def write_mathml(writer: Any, node: nodes.Element) -> None:
    """Write a formula as MathML, which browsers show without fetching a script."""
    writer.body.append(tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app: Any) -> None:
    """Register the formulas' writer."""
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))

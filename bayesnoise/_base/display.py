"""Text and notebook displays of results. All text is escaped here, and only here."""

import html
import math
from collections.abc import Iterable, Sequence
from typing import Any


def show(value: Any) -> str:
    """Format one value for a display."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.4g}"
    return str(value)


def escape(value: Any) -> str:
    """Return HTML that shows a value literally, line breaks included."""
    return f'<span style="white-space:pre-wrap">{html.escape(show(value))}</span>'


def html_table(title: str, rows: Iterable[Sequence[Any]], header: Sequence[Any] = ()) -> str:
    """Return a table that neither the browser nor MathJax interprets."""

    def line(cells: Sequence[Any], tag: str) -> str:
        inner = "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells)
        return f"<tr>{inner}</tr>"

    head = line(header, "th") if header else ""
    body = "".join(line(row, "td") for row in rows)
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<strong>{escape(title)}</strong><table>{head}{body}</table></div>"
    )


def text_table(title: str, rows: Iterable[Sequence[Any]], header: Sequence[Any] = ()) -> str:
    """Return aligned columns under a title. A cell of the last column may have several lines."""
    if header:
        rows = [header, *rows]
    cells = [[show(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [title]
    for *leading, last in cells:
        padded = [cell.ljust(width) for cell, width in zip(leading, widths, strict=False)]
        start = "  " + "".join(f"{cell}  " for cell in padded)
        indent = " " * len(start)
        lines.append(start + last.replace("\n", "\n" + indent))
    return "\n".join(line.rstrip() for line in lines)


class Summarised:
    """Gives a result its text and notebook displays, from a list of facts or from its tables."""

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        """Return a title, and pairs of a name and a value."""
        raise NotImplementedError

    def _tables(self) -> list[tuple[Any, ...]]:
        """Return the title, the rows and any header of each table."""
        return [self._summary()]

    def __repr__(self) -> str:
        return "\n\n".join(text_table(*table) for table in self._tables())

    def _repr_html_(self) -> str:
        return "".join(html_table(*table) for table in self._tables())

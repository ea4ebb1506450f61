"""Tables of text, drawn for a terminal or a notebook."""

import html
from collections.abc import Sequence
from typing import NamedTuple


class Section(NamedTuple):
    """Some lines above a table. The first row is the table's header, and the first column names the rows."""

    lines: Sequence[str]
    rows: Sequence[Sequence[str]] = ()


class Report(NamedTuple):
    """Sections, and notes below them. All of it is plain text, and is escaped where the format needs it."""

    sections: Sequence[Section]
    notes: Sequence[str] = ()

    def text(self) -> str:
        blocks = ("\n".join([*lines, *_aligned(rows)]) for lines, rows in self.sections)
        return "\n".join(["\n\n".join(blocks), *self.notes])

    def html(self) -> str:
        parts = []
        for lines, rows in self.sections:
            parts.append(f"<p>{'<br>'.join(map(html.escape, lines))}</p>")
            if rows:
                body = "".join(_html_row(row, "td") for row in rows[1:])
                parts.append(f"<table><thead>{_html_row(rows[0], 'th')}</thead><tbody>{body}</tbody></table>")
        parts += [f"<p>{html.escape(note)}</p>" for note in self.notes]
        # The classes keep MathJax from reading what stands between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows
    ]


def _html_row(cells: Sequence[str], tag: str) -> str:
    name, *rest = map(html.escape, cells)
    values = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in rest)
    return f'<tr><th style="text-align:left">{name}</th>{values}</tr>'

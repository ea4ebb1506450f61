"""The frame that `table` returns, whose LaTeX compiles whatever its text is."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

_ESCAPES = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {sign: f"{{{sign}}}" for sign in "[]*"}
_ESCAPES |= {
    sign: f"\\text{name}{{}}"
    for sign, name in zip(
        "\\~^<>|`",
        ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar", "asciigrave"),
        strict=True,
    )
}
_NUMBER = re.compile(r"(-?)([\d.]+(?:e[-+]\d+)?)(\**)")


class PaperTable(pd.DataFrame):  # type: ignore[misc]
    """`attrs` has the labels of the rows with a line above them as "rules", and the levels of "stars"."""

    @property
    def _constructor(self) -> type["PaperTable"]:
        return PaperTable

    def __reduce__(self) -> Any:
        return pd.DataFrame, (self.to_numpy(), self.index, self.columns)

    def to_latex(self, buf: Any = None, *, escape: bool = True, **options: Any) -> Any:
        """As pandas's, which needs Jinja2, for the LaTeX package booktabs.

        With ``escape=False``, titles and labels are LaTeX already.
        """

        def text(label: Any) -> str:
            escaped = "".join(_ESCAPES.get(sign, sign) for sign in str(label)) if escape else str(label)
            return re.sub(r"^((?:Within|Uncentred|Pseudo) )?R2$", r"\1$R^2$", escaped)

        def cell(value: Any) -> str:
            if not (number := _NUMBER.fullmatch(str(value))):
                return text(value)
            return f"{'$-$' * len(number[1])}{number[2]}{number[3] and f'$^{{{number[3]}}}$'}"

        index = ["\\midrule\n" * (label in self.attrs.get("rules", ())) + text(label) for label in self.index]
        plain = pd.DataFrame(self.map(cell).to_numpy(), index, [*map(text, self.columns)])
        encoding = options.pop("encoding", None) or "utf-8"
        latex = plain.to_latex(escape=False, **{"column_format": "l" + "c" * self.shape[1]} | options)
        latex = latex.replace("\n\\caption", "\n\\centering\n\\caption", "\\begin{table}" in latex)
        if stars := self.attrs.get("stars"):
            note = ", ".join(f"$^{{{'*' * k}}}p<{level:g}$" for k, level in enumerate(stars, 1))
            line = f"\\multicolumn{{{self.shape[1] + 1}}}{{l}}{{\\footnotesize {note}}} \\\\\n"
            latex = latex.replace("\\bottomrule\n", f"\\bottomrule\n{line}")
        if buf is None:
            return latex
        if hasattr(buf, "write"):
            buf.write(latex)
        else:
            Path(buf).write_text(latex, encoding)
        return None

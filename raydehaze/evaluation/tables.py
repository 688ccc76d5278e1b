"""A paper's table of methods by datasets, in Markdown and in LaTeX."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pylatexenc.latexencode import unicode_to_latex

from raydehaze.errors import legible
from raydehaze.evaluation.comparison import winners
from raydehaze.results import Column, Evaluated

_RULES = ("toprule", "midrule", "bottomrule")


@dataclass(frozen=True)
class _Cell:
    mean: str  # Empty if there is no score.
    sd: str
    is_best: bool


@dataclass(frozen=True)
class Table:
    methods: list[str]
    sets: dict[str, list[tuple[Column, list[_Cell]]]]  # Each column has a cell for each method.
    note: str

    @classmethod
    def of(cls, result: Evaluated, asked: Collection[str]) -> "Table":
        """FADE and NIQE stand only for a set with no clear images, unless they were `asked` for."""
        sets: dict[str, list[tuple[Column, list[_Cell]]]] = {}
        for each in result["sets"]:
            rows = [row for row in result["summary"] if row["data"] == each["data"]]
            hidden = {"fade", "niqe"} - set(asked) if rows[0]["psnr"] is not None else set()
            best, sets[each["name"]] = winners(rows, result["metrics"]), []
            for column in result["metrics"]:
                name, digits = column["name"], column["decimals"]
                cells = [
                    _Cell(
                        _number(row[name], digits),
                        _number(row["sd"].get(name), digits),
                        place in best.get(name, []),
                    )
                    for place, row in enumerate(rows)
                ]
                if name not in hidden and any(cell.mean for cell in cells):
                    sets[each["name"]].append((column, cells))
        runs = sorted({row["runs"] for row in rows} - {1})
        note = f"PSNR and SSIM follow the protocol {result['protocol']}. The best mean is in bold."
        if runs:
            counts = " or ".join(map(str, runs))
            note += f" Values are means and standard deviations over {counts} runs."
        return cls([row["name"] for row in rows], {k: v for k, v in sets.items() if v}, note)

    def _columns(self) -> list[tuple[str, Column, list[_Cell]]]:
        return [(name, *each) for name, columns in self.sets.items() for each in columns]

    def markdown(self) -> str:
        def text(words: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", _one_line(words))

        def cell(each: _Cell) -> str:
            mean = f"**{each.mean}**" if each.is_best else each.mean or "-"
            return mean + f" ± {each.sd}" * bool(each.sd)

        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(cells)} |"

        columns = self._columns()
        titles = [
            f"{text(name)} {text(column['title'])} {'↓' if column['lower_is_better'] else '↑'}"
            for name, column, _ in columns
        ]
        lines = [line(["Method", *titles]), line(["---", *["---:"] * len(columns)])]
        for place, method in enumerate(self.methods):
            lines.append(line([text(method), *(cell(cells[place]) for *_, cells in columns)]))
        return "\n".join([*lines, "", self.note, ""])

    def latex(self) -> str:
        """A `tabular`, to be input. Its rules are those of booktabs, if that is loaded."""

        def text(words: str) -> str:
            # In braces, or a name that starts with [ would be an argument of the line's end.
            return "{" + unicode_to_latex(_one_line(words), unknown_char_policy="unihex") + "}"

        def cell(each: _Cell) -> str:
            mean = each.mean.replace("-", "$-$") or "--"
            mean = rf"\textbf{{{mean}}}" if each.is_best else mean
            return mean + rf" {{\scriptsize$\pm${each.sd}}}" * bool(each.sd)

        def line(cells: Sequence[str]) -> str:
            return " & ".join(cells) + r" \\"

        columns = self._columns()
        spans = [rf"\multicolumn{{{len(c)}}}{{c}}{text(name)}" for name, c in self.sets.items()]
        titles = [
            text(column["title"])
            + (r"$\downarrow$" if column["lower_is_better"] else r"$\uparrow$")
            for _, column, _ in columns
        ]
        body = (
            line([text(method), *(cell(cells[place]) for *_, cells in columns)])
            for place, method in enumerate(self.methods)
        )
        lines = [
            f"% {self.note}",
            "".join(rf"\providecommand{{\{rule}}}{{\hline}}" for rule in _RULES) + "%",
            rf"\begin{{tabular}}{{l{'c' * len(columns)}}}",
            *(r"\toprule", line(["", *spans]), line(["Method", *titles]), r"\midrule"),
            *body,
            *(r"\bottomrule", r"\end{tabular}", ""),
        ]
        return "\n".join(lines)


def _number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def _one_line(words: str) -> str:
    return " ".join(legible(words).split())

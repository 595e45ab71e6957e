#!/usr/bin/env python3
"""Draws the README's chart from the tables that compare_cpu.py and compare_gpu.py print.

bench/chart.py docs/performance.md > docs/speed.svg
"""

import argparse
from dataclasses import dataclass
from html import escape
from pathlib import Path


@dataclass(frozen=True)
class Panel:
    machine: str
    heading: str  # of the section that holds the table
    file: str


PANELS = [
    Panel("2 cores, AVX2", "AVX2", "Llama 3.2 1B, Q4_K_M"),
    Panel("2 cores, AVX-512", "AVX-512", "Llama 3.2 1B, Q4_K_M"),
    Panel("NVIDIA H100", "H100", "Llama 3.1 8B, Q4_K_M"),
]
TESTS = ("prefill 512", "decode")
COLOURS = {"isobit": "#1f6feb", "ik_llama.cpp": "#6e7781", "llama.cpp": "#afb8c1"}

# In pixels.
WIDTH, TOP, LINE, GAP = 800, 40, 20, 16
NAMES_END, COLUMN, LONGEST_BAR = 270, 260, 190


def read_rates(page: str, panel: Panel, test: str) -> dict[str, str]:
    """Each engine's figure, as the page spells it."""
    heading = file = ""
    columns: list[str] = []
    for line in page.splitlines():
        if line.startswith("#"):
            heading = line.lstrip("# ")
        elif line.startswith("|"):
            cells = [cell.strip() for cell in line.strip().strip("|").split("|")]
            if cells[0] == "File":
                columns = cells
            file = cells[0] or file
            if (heading, file, cells[1]) == (panel.heading, panel.file, test):
                return {name: cells[columns.index(name)] for name in COLOURS if name in columns}
    raise SystemExit(f"no row for {panel.file}, {test} under the heading {panel.heading}")


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def bars(rates: dict[str, str], x: int, top: int) -> list[str]:
    values = {name: float(rate.replace(",", "")) for name, rate in rates.items()}
    shapes = []
    for line, (name, value) in enumerate(values.items()):
        y, length = top + line * LINE, LONGEST_BAR * value / max(values.values())
        size = f'width="{length:.0f}" height="{LINE - 4}"'
        shapes.append(f'<rect x="{x}" y="{y}" {size} fill="{COLOURS[name]}"/>')
        shapes.append(text(x + length + 6, y + 13, rates[name]))
    return shapes


def draw(page: str) -> str:
    bold = ' font-weight="bold"'
    starts = {test: NAMES_END + 8 + column * COLUMN for column, test in enumerate(TESTS)}
    shapes = [
        text(x, 24, f"{test.capitalize()}, tokens a second", bold) for test, x in starts.items()
    ]
    top = TOP
    for panel in PANELS:
        shapes += [text(12, top + 13, panel.machine, bold), text(12, top + LINE + 13, panel.file)]
        rates = {test: read_rates(page, panel, test) for test in TESTS}
        for test, x in starts.items():
            shapes += bars(rates[test], x, top)
        for name in rates[TESTS[0]]:
            shapes.append(text(NAMES_END, top + 13, name, ' text-anchor="end"'))
            top += LINE
        top += GAP
    frame = f'width="{WIDTH}" height="{top}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {frame} viewBox="0 0 {WIDTH} {top}"'
            ' font-family="sans-serif" font-size="13" fill="#1f2328">',
            f'<rect {frame} fill="white"/>',
            *shapes,
            "</svg>",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path, help="Markdown that holds the tables")
    print(draw(parser.parse_args().page.read_text(encoding="utf-8-sig")))


if __name__ == "__main__":
    main()

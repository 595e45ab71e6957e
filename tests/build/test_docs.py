"""The docs' links lead somewhere, and the README's chart shows the documented figures."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`.*?`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def test_links_lead_somewhere(tmp_path):
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    assert {page.name: links for page in pages if (links := broken_links(page))} == {}

    planted = tmp_path / "page.md"
    planted.write_text("# It's here\n[a](#its-here) [b](page.md#gone) [c](gone.md)")
    assert broken_links(planted) == ["page.md#gone", "gone.md"]


def test_the_chart_is_drawn_from_the_documented_figures():
    chart = runpy.run_path(str(ROOT / "bench/chart.py"))
    page = (ROOT / "docs/performance.md").read_text()
    drawn = (ROOT / "docs/speed.svg").read_text().strip()
    assert chart["draw"](page) == drawn, "run bench/chart.py docs/performance.md > docs/speed.svg"

    figure = chart["read_rates"](page, chart["PANELS"][0], "decode")["isobit"]
    assert chart["draw"](page.replace(f"| {figure} |", "| 0.5 |")) != drawn
    with pytest.raises(SystemExit, match="no row for"):
        chart["draw"](page.replace("### H100", "### Cards"))

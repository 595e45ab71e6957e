"""scripts/tidy.py lints files together, which must hide no finding and add none."""

import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def test_files_linted_together_get_the_findings_of_each_alone(tmp_path, monkeypatch):
    if not (tidy := shutil.which("clang-tidy")):
        pytest.skip("no clang-tidy")
    monkeypatch.chdir(ROOT)
    (tmp_path / "src").mkdir()

    def findings(*texts):
        sources = [tmp_path / "src" / f"{index}.cpp" for index in range(len(texts))]
        for source, text in zip(sources, texts, strict=True):
            source.write_text(text)
        return runpy.run_path("scripts/tidy.py")["findings"](tidy, ("-std=c++20",), sources)

    assert findings("static int same;", "static int same;") == ""
    report = findings("int clean;", "int* planted = 0;")
    assert "1.cpp" in report and "modernize-use-nullptr" in report and "0.cpp" not in report

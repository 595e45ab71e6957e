"""The model that the README's first command runs must answer its question, whatever the seed."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_readmes_question_gets_paris(isobit, tmp_path):
    question = re.search(r'^scripts/run "(.*)"$', (ROOT / "README.md").read_text(), re.M)[1]
    model = re.search(r'isobit" run (\S+)', (ROOT / "scripts/run").read_text())[1]

    def answer(question, seed):
        home = {"ISOBIT_HOME": str(tmp_path)}
        return isobit("run", model, question, "--seed", seed, "-n", 24, env=home).stdout

    assert [seed for seed in range(1, 11) if "Paris" not in answer(question, seed)] == []
    assert "Paris" not in answer("What is the capital of Japan?", 1)

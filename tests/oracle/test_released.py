"""The receipts of a real model that releases made on other hardware."""

import json
from pathlib import Path

import pytest

RECEIPTS = sorted((Path(__file__).parents[1] / "released").glob("*/receipt-h100.json"))


@pytest.mark.parametrize("path", RECEIPTS, ids=lambda path: path.parent.name)
def test_a_receipt_from_an_h100_verifies(isobit, real_folder, path):
    options = ("--model", real_folder, "--backend", "cpu")
    assert isobit("verify", path, *options).stdout.startswith("verified")
    receipt = json.loads(path.read_text())
    receipt["tokens"][3] += 1
    edited = isobit("verify", "-", *options, input=json.dumps(receipt), status=1)
    assert "position 3" in edited.stdout

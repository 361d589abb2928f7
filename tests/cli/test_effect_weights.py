"""The command averages an effect over weighted rows."""

import json

import pandas as pd
import pytest

import bnlearn_params as bp
from bnlearn_params.cli import main


def test_the_rows_count_by_their_weights(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    bp.save(bp.example("asia"), "asia.json")
    pd.DataFrame({"either": ["yes", "no"], "n": [1, 3]}).to_csv("rows.csv", index=False)
    line = "effect asia.json dysp bronc --data rows.csv --weights n --value yes --json"
    assert main(line.split()) == 0
    got = {row["dysp"]: row["probability"] for row in json.loads(capsys.readouterr().out)}
    assert got["yes"] == pytest.approx((0.9 + 3 * 0.8) / 4)

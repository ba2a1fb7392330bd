import runpy
from pathlib import Path

import pytest
from PIL import Image

DEMOS = Path(__file__).parents[1] / "demos"
SMALL = {
    "abstain": ({"rows": 100}, "asking when unsure"),
    "bandit": ({"rounds": 200}, "clicks lost"),
    "ewc_premise": ({"epochs": 1}, "least important tenth"),
    "forecast": ({"hours": 340}, "the band holds"),
    "intents": ({}, "16 of 16"),
    "many_series": ({"days": 80}, "band holds"),
    "own_network": ({"steps": 2}, "kron-td-vcl"),
    "pipeline": ({"rows": 220}, "adaptive random forest"),
    "reasons": ({"rows": 500}, "P(fraud)"),
    "recurring": ({"contexts": 1}, "plain network"),
    "resume": ({"stop": 100}, "identical: True"),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in DEMOS.glob("[!_]*.py")))
@pytest.mark.exhaustive
def test_a_demo_reports_and_draws(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(DEMOS)
    size, expected = SMALL[name]
    runpy.run_path(str(DEMOS / f"{name}.py"))["main"](**size)
    assert expected in capsys.readouterr().out
    assert len(Image.open(tmp_path / "out" / f"{name}.png").getcolors(2**24)) > 100

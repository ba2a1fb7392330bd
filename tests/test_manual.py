import re
from pathlib import Path

import pytest
from helpers import in_ci

import streams
import streamvcl

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["README.md", in_ci("docs/guide.md")])
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    exec("\n".join(examples), {})
    assert capsys.readouterr().out


def test_every_public_name_is_in_the_api_page():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    assert {
        *streamvcl.__all__,
        *streams.__all__,
        *streamvcl.methods.__all__,
        *streamvcl.parts.__all__,
    } <= words

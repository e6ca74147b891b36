"""The Python examples of the documentation run."""

import re
from pathlib import Path

import pytest
from support import run_script


@pytest.mark.parametrize("file_name", ["python.md", "distributed.md"])
def test_examples_run(file_name, tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs" / file_name).read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL)
    assert examples
    monkeypatch.chdir(tmp_path)
    run_script("\n".join(examples))

"""The manual's code runs, and it covers every public name."""

import gzip
import re
import shutil
from pathlib import Path

import matplotlib
import pytest

import intersubject as isa

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if CODE.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch, request):
    blocks = CODE.findall(page.read_text(encoding="utf-8"))
    if any("fetch_studyforrest" in block for block in blocks):
        # With the files in its cache already, the fetcher checks them and downloads nothing.
        cache = tmp_path / "studyforrest"
        cache.mkdir()
        for packed in request.getfixturevalue("real_data").glob("studyforrest/*.csv.gz"):
            with gzip.open(packed) as source, (cache / packed.stem).open("wb") as target:
                shutil.copyfileobj(source, target)
        monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path)
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for number, block in enumerate(blocks, 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), names)
    assert names["isa"] is isa


def test_every_public_name_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"::: intersubject\.(\w+)", reference)) == set(isa.__all__)
    assert all(getattr(isa, name).__doc__ for name in isa.__all__)

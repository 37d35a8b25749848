"""The README's and the guides' examples run, links lead somewhere, and the reference is true."""

import functools
import inspect
import re
import shlex
import shutil

import pytest

import qa_jax
from qa_jax import config
from tests.published import write_published
from tests.samples import ROOT

GUIDES = ["training", "deploying", "your-own-data", "documents", "pipeline"]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {"python train.py": "qa-jax train", "python eval.py": "qa-jax eval"}
# A path that exists is never looked up on the hub, so these tiny models stand in for the real ones.
STAND_INS = ["deepset/tinyroberta-squad2", "distilbert/distilbert-base-cased-distilled-squad"]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README", *(f"docs/{guide}" for guide in GUIDES)])
def test_each_example_runs_or_says_what_it_needs(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, folder)
    for name in STAND_INS:
        write_published(tmp_path / name)
    blocks = re.findall(
        r"```(sh|python)\n(?!# Needs: )(.*?)```", (ROOT / f"{page}.md").read_text("utf-8"), re.S
    )
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
            continue
        for script, command in PROGRAMS.items():
            code = code.replace(script, command)
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "qa-jax"
            finished = cli(*arguments)
            assert finished.code == 0, finished.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_has_every_public_call_with_its_real_signature():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    documented = dict(re.findall(r"^\| `([\w.]+)(\(.*?\))` \|", text, re.MULTILINE))
    public = {name: getattr(module, name) for module in (qa_jax, config) for name in module.__all__}
    for name, written in documented.items():
        owner, *attributes = name.split(".")
        signature = inspect.signature(functools.reduce(getattr, attributes, public[owner]))
        plain = [
            p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
        ]
        assert str(inspect.Signature(plain)) == written, name
    methods = {
        f"{owner}.{name}"
        for owner in ("Answer", "Collection", "Config", "Reader")
        for name, _ in inspect.getmembers(public[owner], inspect.isroutine)
        if not name.startswith("_")
    }
    assert methods <= documented.keys()
    assert [name for name in public if not re.search(rf"`(qa_jax\.)?{name}\b", text)] == []

"""The manual's links lead somewhere, and its reference is that of today's code."""

import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

import benchmark
from benchmark.methods.causal import discover_graph
from benchmark.methods.causal.independence import attention_correlation
from benchmark.results.compare import paired_test, summarise
from benchmark.tasks.parentheses.members import load_population
from scripts import reference
from tests.conftest import COMPOSER

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), ROOT / "outputs" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """Name the headings as GitHub does."""
    titles = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    names = Counter(re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{name}-{repeat}" if repeat else name for name, count in names.items() for repeat in range(count)}


def broken_links(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link and not resolves(link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_and_anchors_resolve(page):
    assert not broken_links(page)


def test_a_wrong_file_or_heading_is_noticed(tmp_path):
    text = "# A `b`, c\n```sh\n# d\n```\n[1](#a-b-c) [2](page.md#d) [3](gone.md) [4](https://example.org) ![5](page.md)"
    (page := tmp_path / "page.md").write_text(text)
    assert broken_links(page) == ["page.md#d", "gone.md"]


def test_the_code_names_only_pages_that_exist():
    folders = (ROOT / name for name in ("benchmark", "conf", "methods", "tasks"))
    files = [file for folder in folders for file in folder.rglob("*") if file.suffix in (".py", ".yaml", ".html")]
    named = {page for file in files for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text("utf-8"))}
    assert named
    assert not [page for page in named if not (ROOT / page).exists()]


def test_the_reference_is_what_the_script_writes():
    written = {file.name: file.read_text("utf-8") for file in reference.FOLDER.iterdir()}
    assert written == reference.pages(COMPOSER), "Run python -m scripts.reference."


def public_callables():
    """Yield each public function, and each member of a public class that the reference shows."""
    things = {name: getattr(module, name) for module in (benchmark, benchmark.extend) for name in module.__all__}
    things |= {"Comparison": reference.Comparison, "FittedConcepts": reference.FittedConcepts}
    for name, thing in things.items():
        members = [getattr(thing, member, None) for member in reference.MEMBERS.get(name, "").split()]
        yield from (part for part in (thing, *members) if inspect.isfunction(part) or inspect.ismethod(part))
    yield from (summarise, paired_test, discover_graph, attention_correlation, load_population)


def test_every_public_function_describes_its_parameters():
    undescribed = [
        f"{function.__qualname__}({parameter})"
        for function in public_callables()
        for parameter in inspect.signature(function).parameters.keys() - {"self"}
        if not re.search(rf"(?m)^ +\**{parameter}: ", inspect.getdoc(function))
    ]
    assert len(list(public_callables())) > 30
    assert not undescribed


def test_the_version_is_the_same_everywhere():
    assert f"\nversion: {benchmark.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert (
        re.search(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1] == benchmark.__version__
    )

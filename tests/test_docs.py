"""Every relative link of the manual leads to a file, and to a heading in it if it names one."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "outputs" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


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

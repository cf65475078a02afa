"""The examples in the README and the guides, so that tests run what users read."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "docs" / "reference" / "api.md"]
EXTENDING = ROOT / "docs" / "extending.md"
# A fenced block, after its name if it is a file; or a command within a sentence.
EXAMPLE = re.compile(r"(?:^`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```|`(python -m [^`]+)`", re.DOTALL | re.MULTILINE)
PLACEHOLDER = re.compile(r"^python -m benchmark( \w+)?$|^python -m benchmark .*(<\w+>|…|\.\.\.| DIR\b)")


class Example(NamedTuple):
    kind: str
    """`command`, `python` or `file`."""
    text: str
    name: str = ""


def examples(page):
    """Return a page's commands, Python blocks and files, in their order."""
    found = []
    for name, language, block, inline in EXAMPLE.findall(page.read_text("utf-8")):
        if name:
            found.append(Example("file", block, name))
        elif language == "python":
            found.append(Example("python", block))
        elif language in ("sh", "bash", "shell", "console", "") and not PLACEHOLDER.search(inline):
            lines = (block or inline.replace("\n", " ")).replace("\\\n", " ").splitlines()
            commands = (shlex.split(part, comments=True) for line in lines for part in line.split(" && "))
            found += [Example("command", shlex.join(words)) for words in commands if words]
    return found


def write_file(home, example):
    (home / example.name).parent.mkdir(parents=True, exist_ok=True)
    (home / example.name).write_text(example.text, "utf-8")


def write_files(home, package):
    """Write every example that the guide to extending gives as a file of this package."""
    for example in examples(EXTENDING):
        if example.name.startswith(f"{package}/"):
            write_file(home, example)
    return home / package


def captum_ablation(model, tokenizer):
    names = {"model": model, "tokenizer": tokenizer, "__name__": "notebook"}
    exec(examples(EXTENDING)[0].text, names)
    return names["ablation"]

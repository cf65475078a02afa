"""Reads the command line, and rewrites its overrides (`key=value`) into the form that Hydra accepts.

Stock Hydra refuses `+method=x` for a group in the defaults list, accepts `+method.typo=1` in silence, and cannot
parse a path with a comma, a bracket or an accent.
"""

import os
import re
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString

from benchmark.choices import AXES
from benchmark.errors import UserError, require, require_choice, suggest

GROUPS = (*AXES, "experiment")
DEFAULT_CONFIG = "config"  # conf/config.yaml

# Settings whose values are quoted for the user, so that she can type them as they are.
PATH_KEYS = {
    "output_dir",
    "cache_dir",
    "data_dir",
    "evaluator.sentence_encoder",
    "method.path",
    "model.path",
    "model.base",
    "dataset.path",
    "dataset.test_path",
    "dataset.target_path",
    "dataset.test_target_path",
}
NAME_KEYS = {
    "model.prefix",
    "dataset.text",
    "dataset.text_pair",
    "dataset.label",
    "dataset.group",
    "dataset.sheet",
    "dataset.source",
    "dataset.target",
    "dataset.explain_label",
    "dataset.prefix",
    "dataset.foil",
    "dataset.paradigm",
    "dataset.context",
    "dataset.question",
    "dataset.response",
    "dataset.answer",
    "dataset.evidence",
    "dataset.document",
}
PROMPT_KEYS = {"model.prompt", "model.system", "model.answer_prefix"}
QUOTED_TEXT = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""

SWITCHES = ("-m", "--multirun", "--resolve")
# Flags that take a value, by their short forms.
OPTIONS = {
    "-cd": "--config-dir",
    "-cp": "--config-path",
    "-cn": "--config-name",
    "-c": "--cfg",
    "-p": "--package",
    "-i": "--info",
}
OPTION_VALUES = {
    "--cfg": ("job", "hydra", "all"),
    "--info": ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath"),
}


@dataclass
class Command:
    """A parsed command line."""

    overrides: list[str] = field(default_factory=list)
    multirun: bool = False
    config_dirs: list[Path] = field(default_factory=list)
    config_name: str = DEFAULT_CONFIG
    print_flags: list[str] = field(default_factory=list)
    """Flags such as `--cfg job`, with which Hydra prints the config and runs nothing."""

    @property
    def config_name_flag(self) -> list[str]:
        """`--config-name` with its value if the user has given her own primary config, and else nothing."""
        return [f"--config-name={self.config_name}"] if self.config_name != DEFAULT_CONFIG else []


def parse(argv: Sequence[str]) -> Command:
    """Return the command that these flags and overrides spell. They may come in any order."""
    command = Command(multirun="-m" in argv or "--multirun" in argv)
    remaining = deque(argv)
    given = set()
    while remaining:
        argument = remaining.popleft()
        flag, equals, value = argument.partition("=")
        option = OPTIONS.get(flag, flag)
        if not argument.startswith("-"):
            command.overrides.append(_for_hydra(argument, command.multirun))
        elif option in OPTIONS.values():
            given.add(option)
            if option == "--info" and not equals:  # its value is optional
                value = remaining.popleft() if remaining and re.fullmatch(r"\w[\w-]*", remaining[0]) else "all"
            elif not equals and remaining:
                value = remaining.popleft()
            require(value, f"{flag} needs a value.")
            _apply_option(command, option, value)
        elif argument not in SWITCHES:
            hint = suggest(flag, [*SWITCHES, *OPTIONS, *OPTIONS.values(), "--help", "--version"])
            raise UserError(f"Unknown flag {flag}.{hint} Settings are written without dashes, as in seed=1.")
        elif argument == "--resolve":
            given.add(argument)
            command.print_flags.append(argument)
    require("--cfg" in given or not given & {"--resolve", "--package"}, "--resolve and --package go with --cfg job.")
    require(not given >= {"--cfg", "--info"}, "Give --cfg or --info, not both.")
    require(
        "--config-path" not in given or command.config_name != DEFAULT_CONFIG,
        f"--config-path needs --config-name with a name other than '{DEFAULT_CONFIG}'. That one is ours, and your "
        f"file builds on it: defaults: [{DEFAULT_CONFIG}, _self_]",
    )
    return command


def as_typed(override: str) -> str:
    """Return a parsed override as a user would type it, without the quotes and escapes that `parse` puts back."""
    key = key_of(override)
    if key in PROMPT_KEYS:
        return re.sub(r"(\\*)\1\\\$\{", r"\1${", override)
    if key in PATH_KEYS:
        unquoted = override.replace("'", "")
        with suppress(UserError):
            if parse([unquoted]).overrides == [override]:
                return unquoted
    return override


def key_of(override: str) -> str:
    """Return the key of an override: `method` for `+method=ica`."""
    return override.partition("=")[0].lstrip("+~")


def configures_hydra(override: str) -> bool:
    """Return whether an override, or its key, is a setting of Hydra itself and not of a cell."""
    return key_of(override).startswith(("hydra.", "hydra/"))


def shared_overrides(cells: Sequence[list[str]]) -> list[str]:
    """Return the overrides that all cells of a sweep have, given those of each cell."""
    return [override for override in cells[0] if all(override in cell for cell in cells)]


def quoted(text: str) -> str:
    """Quote a text for Hydra. A `${key}` in it still refers to a setting."""
    return QuotedString(text, Quote.single).with_quotes()


def quoted_path(path: str) -> str:
    """Quote a path for Hydra. A `${key}` in it refers to a setting, unless the path exists as it is written."""
    return quoted(escape_references(path) if os.path.lexists(path) else path)


def escape_references(value: Any) -> Any:
    """Escape each `${` in a string, or in the strings of nested dicts and lists, so that OmegaConf leaves it alone."""
    if isinstance(value, dict):
        return {key: escape_references(part) for key, part in value.items()}
    if isinstance(value, list):
        return [escape_references(part) for part in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _apply_option(command: Command, option: str, value: str) -> None:
    if option in ("--config-dir", "--config-path"):
        folder = Path(value).expanduser()
        require(folder.is_dir(), f"{option}: there is no folder {value}.")
        command.config_dirs.append(folder.absolute())
    elif option == "--config-name":
        command.config_name = value.removesuffix(".yaml")
    else:
        if option in OPTION_VALUES:
            require_choice(option, value, OPTION_VALUES[option])
        command.print_flags += [option, value]


def _for_hydra(argument: str, multirun: bool) -> str:
    """Rewrite one typed override. Only Hydra's own keys keep their `+`, so that a mistyped key is never added."""
    if argument.startswith("~"):
        require(configures_hydra(argument), f"Cannot remove {key_of(argument)}; set it to null instead.")
        return argument
    match = re.fullmatch(r"(\+{0,2})(\w[\w./@-]*)=(.*)", argument, re.DOTALL)
    if not match:
        raise UserError(f"Cannot read '{argument}'. Settings are written as key=value, with no spaces around the =.")
    plus, key, value = match.groups()
    require(value, f"{key}= needs a value.")
    return f"{plus if configures_hydra(key) else ''}{key}={_quote_value(key, value, multirun)}"


def _quote_value(key: str, value: str, multirun: bool) -> str:
    """Quote a name, a prompt, a list of words or a path. In a multirun, commas may separate several values."""
    if value == "null":
        return value
    if key in NAME_KEYS and value[0] not in "'\"$" and not (multirun and "," in value):
        return quoted(value)
    if key in PROMPT_KEYS:
        return _quote_prompts(key, value, multirun)
    if key.endswith((".class_names", "model.label_words")) and re.fullmatch(r"\[[^'\"$]*\]", value):
        lists = (words.split(",") for words in re.split(r"\]\s*,\s*\[", value[1:-1]))
        return ",".join(f"[{','.join(quoted(word.strip()) for word in words if word.strip())}]" for words in lists)
    if key in PATH_KEYS and value[0] not in "'\"":
        is_list = multirun and not key.endswith("_dir") and not Path(value).exists()
        return ",".join(map(quoted_path, value.split(",") if is_list else [value]))
    return value


def _quote_prompts(key: str, value: str, multirun: bool) -> str:
    """Quote each prompt of a list of quoted ones, and any other value as one prompt. Refuse what could be either."""
    listed = value.removeprefix("choice(").removesuffix(")") if re.fullmatch(r"(?s)choice\(.*\)", value) else value
    if re.fullmatch(rf"\s*{QUOTED_TEXT}(\s*,\s*{QUOTED_TEXT})*\s*", listed, re.DOTALL):
        return ",".join(_quote_prompt(_unquote(part)) for part in re.findall(QUOTED_TEXT, listed, re.DOTALL))
    if key == "model.prompt":
        may_be_list = multirun and "," in value and value.count("{text}") > 1
    else:
        may_be_list = bool(re.match(r"""(?s)['"].*['"]\s*,""", value) or (multirun and re.search(r",\S", value)))
    require(
        not may_be_list,
        f"Cannot tell whether {key} is one text or several. Put each in quotes, as in \"{key}='first','second'\", "
        "and write a quote inside it as \\'.",
    )
    return _quote_prompt(value)


def _quote_prompt(text: str) -> str:
    """Quote one prompt. If it was typed on one line, \\n is a line break. Only a lone `${key}` refers to a setting."""
    if re.fullmatch(r"\$\{(?!text\})[^{}]*\}", text):
        return quoted(text)
    return quoted(escape_references(text if "\n" in text else text.replace("\\n", "\n")))


def _unquote(text: str) -> str:
    return str(OverridesParser.create().parse_override(f"key={text}").value())

"""Read the command line, and rewrite its overrides into the form that Hydra accepts.

Stock Hydra refuses `+method=x` for a group in the defaults list, accepts `+method.typo=1` in silence, and cannot
parse a path with a comma, a bracket or an accent.
"""

import os
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmark.choices import AXES
from benchmark.errors import UserError, require, require_choice, suggest

GROUPS = (*AXES, "experiment")
OPEN_PREFIXES = ("hydra.", "hydra/")  # the only places where + may add a key
PATH_KEYS = {"output_dir", "cache_dir", "data_dir", "model.path", "evaluator.sentence_encoder"}
PATH_KEYS |= {
    "model.base",
    "method.path",
    "dataset.path",
    "dataset.test_path",
    "dataset.target_path",
    "dataset.test_target_path",
}
NAME_KEYS = {"dataset.text", "dataset.text_pair", "dataset.label", "dataset.sheet"}
NAME_KEYS |= {"dataset.source", "dataset.target", "model.prefix"}
NAME_KEYS |= {"dataset.explain_label", "dataset.prefix", "dataset.foil", "dataset.paradigm"}
PROMPT_KEYS = {"model.prompt", "model.system", "model.answer_prefix"}
QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
PRIMARY = "config"
SWITCHES = {"-m": "--multirun", "--multirun": "--multirun", "--resolve": "--resolve"}
OPTIONS = {"-cd": "--config-dir", "-cp": "--config-path", "-cn": "--config-name"}
OPTIONS |= {"-c": "--cfg", "-p": "--package", "-i": "--info"}
OPTIONS |= {name: name for name in OPTIONS.values()}
SHOWN = {
    "--cfg": ("job", "hydra", "all"),
    "--info": ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath"),
}


@dataclass
class Command:
    overrides: list[str] = field(default_factory=list)
    multirun: bool = False
    config_dirs: list[Path] = field(default_factory=list)
    printing: list[str] = field(default_factory=list)
    """Hydra's flags for showing the config."""
    config_name: str = PRIMARY

    @property
    def naming(self) -> list[str]:
        """The flag that names the primary config, if that is the user's."""
        return [f"--config-name={self.config_name}"] if self.config_name != PRIMARY else []


def parse(argv: Sequence[str]) -> Command:
    command = Command(multirun=bool({"-m", "--multirun"} & set(argv)))
    remaining, given = deque(argv), set()
    while remaining:
        argument = remaining.popleft()
        flag, equals, value = argument.partition("=")
        if not argument.startswith("-"):
            command.overrides.append(_override(argument, command.multirun))
        elif flag in OPTIONS:
            given.add(option := OPTIONS[flag])
            if option == "--info" and not equals:  # its value is optional
                value = remaining.popleft() if remaining and re.fullmatch(r"\w[\w-]*", remaining[0]) else "all"
            elif not equals and remaining:
                value = remaining.popleft()
            require(value, f"{flag} needs a value.")
            _take_option(command, option, value)
        elif argument not in SWITCHES:
            hint = suggest(flag, [*SWITCHES, *OPTIONS, "--help", "--version"])
            raise UserError(f"Unknown flag {flag}.{hint} Settings are written without dashes, as in seed=1.")
        elif argument == "--resolve":
            given.add(argument)
            command.printing.append(argument)
    require("--cfg" in given or not given & {"--resolve", "--package"}, "--resolve and --package go with --cfg job.")
    require(not given >= {"--cfg", "--info"}, "Give --cfg or --info, not both.")
    require(
        "--config-path" not in given or command.naming,
        f"--config-path needs --config-name with a name other than '{PRIMARY}'. That one is ours, and your file "
        f"builds on it: defaults: [{PRIMARY}, _self_]",
    )
    return command


def _take_option(command: Command, option: str, value: str) -> None:
    if option in ("--config-dir", "--config-path"):
        require(Path(value).expanduser().is_dir(), f"{option}: there is no folder {value}.")
        command.config_dirs.append(Path(value).expanduser().absolute())
    elif option == "--config-name":
        command.config_name = value.removesuffix(".yaml")
    else:
        if option in SHOWN:
            require_choice(option, value, SHOWN[option])
        command.printing += [option, value]


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def is_hydras(override: str) -> bool:
    """Whether it configures Hydra, and not a cell."""
    return key_of(override).startswith(OPEN_PREFIXES)


def other_swept(overrides: list[str], cells: list[list[str]], named: Sequence[str]) -> list[str]:
    """Return the overrides that tell this cell from the others of its sweep, but for the keys already `named`."""
    return [line for line in overrides if key_of(line) not in named and not all(line in cell for cell in cells)]


def quoted(text: str) -> str:
    from hydra.core.override_parser.types import Quote, QuotedString

    return QuotedString(text, Quote.single).with_quotes()


def verbatim(text: str) -> str:
    """Quote a text in which `${...}` refers to no setting."""
    return quoted(escaped(text))


def escaped(value: Any) -> Any:
    """Escape each `${` in plain data, so that OmegaConf takes its strings as they are."""
    if isinstance(value, dict):
        return {key: escaped(part) for key, part in value.items()}
    if isinstance(value, list):
        return [escaped(part) for part in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def quoted_path(path: str) -> str:
    """A path that exists is taken as it is. In any other, `${...}` refers to a setting."""
    return verbatim(path) if os.path.lexists(path) else quoted(path)


def _override(argument: str, multirun: bool) -> str:
    if argument.startswith("~"):
        require(is_hydras(argument), f"Cannot remove {key_of(argument)}; set it to null instead.")
        return argument
    match = re.fullmatch(r"(\+{0,2})(\w[\w./@-]*)=(.*)", argument, re.DOTALL)
    if not match:
        raise UserError(f"Cannot read '{argument}'. Settings are written as key=value, with no spaces around the =.")
    plus, key, value = match.groups()
    require(value, f"{key}= needs a value.")
    if key in NAME_KEYS and value != "null" and value[0] not in "'\"$" and not (multirun and "," in value):
        value = quoted(value)
    elif key in PROMPT_KEYS and value != "null":
        value = _prompts(key, value, multirun)
    elif key.endswith((".class_names", "model.label_words")) and re.fullmatch(r"\[[^'\"$]*\]", value):
        lists = (listed.split(",") for listed in re.split(r"\]\s*,\s*\[", value[1:-1]))
        value = ",".join(f"[{','.join(quoted(name.strip()) for name in names if name.strip())}]" for names in lists)
    elif key in PATH_KEYS and value != "null" and value[0] not in "'\"":
        is_list = multirun and not key.endswith("_dir") and not Path(value).exists()
        paths = value.split(",") if is_list else [value]
        value = ",".join(map(quoted_path, paths))
    return f"{plus if is_hydras(key) else ''}{key}={value}"


def _prompts(key: str, value: str, multirun: bool) -> str:
    """Take each prompt of a quoted list as text, and any other value as one prompt. Refuse what could be either."""
    listed = value.removeprefix("choice(").removesuffix(")") if re.fullmatch(r"(?s)choice\(.*\)", value) else value
    if re.fullmatch(rf"\s*{QUOTED}(\s*,\s*{QUOTED})*\s*", listed, re.DOTALL):
        return ",".join(_prompt(_unquoted(part)) for part in re.findall(QUOTED, listed, re.DOTALL))
    if key == "model.prompt":
        may_be_list = multirun and "," in value and value.count("{text}") > 1
    else:
        may_be_list = bool(re.match(r"""(?s)['"].*['"]\s*,""", value) or (multirun and re.search(r",\S", value)))
    require(
        not may_be_list,
        f"Cannot tell whether {key} is one text or several. Put each in quotes, as in \"{key}='first','second'\", "
        "and write a quote inside it as \\'.",
    )
    return _prompt(value)


def _prompt(text: str) -> str:
    """Quote a prompt for Hydra. In one typed on one line, \\n is a line break. A lone `${key}` refers to a setting."""
    if re.fullmatch(r"\$\{(?!text\})[^{}]*\}", text):
        return quoted(text)
    return verbatim(text if "\n" in text else text.replace("\\n", "\n"))


def _unquoted(text: str) -> str:
    from hydra.core.override_parser.overrides_parser import OverridesParser

    return str(OverridesParser.create().parse_override(f"key={text}").value())

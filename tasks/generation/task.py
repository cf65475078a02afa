"""The task of generated answers: which models and methods fit it, and its prompt. All else is a classifier's."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from benchmark.errors import InapplicableError, require
from benchmark.models import heads
from benchmark.models.prompt import CONTEXT_FIELDS, FIELDS, Prompt
from benchmark.runtime.device import Runtime
from benchmark.runtime.memory import Stage
from benchmark.tasks.classification.memory import Footprint
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.datasets.contexts import Contexts
from benchmark.tasks.datasets.corpus import SPLITS, Corpus

if TYPE_CHECKING:
    from benchmark.tasks.generation.subject import GenerationSubject

VERSION = 1  # raise it when the responses or their passes change
CHAT_PROMPT = "Answer the question from the context.\n\nContext: {context}\n\nQuestion: {question}"
BASE_PROMPT = f"{CHAT_PROMPT}\nAnswer:"


class GenerationTask(ClassificationTask):
    """Supplies a language model, used as it is, with its responses. It takes a classifier's arguments."""

    corpus: Contexts
    has_contexts = True

    def __init__(self, dataset: Corpus, runtime: Runtime, **settings: Any) -> None:
        self.has_default_prompt = not settings.get("prompt")
        if self.has_default_prompt and settings.get("system") is not None and settings.get("chat") is None:
            settings["chat"] = True
        settings["prompt"] = settings.get("prompt") or CHAT_PROMPT
        super().__init__(dataset, runtime, **settings)

    @cached_property
    def prompt(self) -> Prompt:
        """The user's prompt, or else ours: by default as a chat if the tokenizer has a chat template."""
        given = self.given
        if not self.shape.causal or heads.trained_classes(self.checkpoint):
            what = "an encoder-decoder" if self.shape.has_decoder else "none"
            raise InapplicableError(
                f"A dataset of contexts needs a decoder that generates text, such as +model=smollm2_instruct, and "
                f"{given.path} is {what}."
            )
        require(not given.label_words, "The model writes its own response. Remove model.label_words.")
        template, chat = str(given.prompt), bool(given.chat)
        if self.has_default_prompt:
            chat = self._has_chat_template if given.chat is None else chat
            template = CHAT_PROMPT if chat else BASE_PROMPT
        require(
            all(template.count(field) == 1 for field in CONTEXT_FIELDS) and not any(map(template.count, FIELDS)),
            "For a dataset of contexts, model.prompt needs {context} and {question} once each, and no {text}.",
        )
        return Prompt(template, [], chat, given.system, given.answer_prefix or "")

    @property
    def continues_our_line(self) -> bool:
        """Whether a base model answers our prompt. Its response then starts with a space, and ends with its line."""
        return self.has_default_prompt and not self.prompt.chat

    def recipe(self) -> dict[str, Any]:
        self._require_applicable()
        data = {split: self.corpus.recipe(split) for split in SPLITS}
        return {"version": VERSION, "model": self.classifier_key(), "line": self.continues_our_line, "data": data}

    def subject(self) -> GenerationSubject:  # type: ignore[override]
        from benchmark.tasks.generation.subject import GenerationSubject

        return GenerationSubject(self, self.corpus, self.continues_our_line)

    @property
    def _has_chat_template(self) -> bool:
        return bool(self._tokenizer_config.get("chat_template") or self._tokenizer_files.file("chat_template.jinja"))

    def _require_applicable(self) -> None:
        method = self.method.config
        self.prompt  # noqa: B018  (it refuses a model that generates no text)
        if self.own_training:
            raise InapplicableError(f"{method['name']} trains a classifier, and this dataset has contexts.")
        if self.settings.tuning != "none":
            self.corpus.require_labels("Tuning the model")
        require(
            self.needs != ["removal"] or method.get("baseline", "pad") in ("pad", "delete"),
            "A source is always deleted. Remove method.baseline.",
        )
        self._require_family()

    def _stages(self, footprint: Footprint, is_tuned: bool = False, is_read: bool = False) -> list[Stage]:
        needs = set(self.needs) - {"attention"}  # only the response's rows of it are formed
        return [footprint.tuning_stage(is_tuned), *footprint.explaining_stages(None, self.runtime.batch_tokens, needs)]

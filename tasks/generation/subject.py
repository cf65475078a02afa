"""The language model under study, with its responses to the test questions."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from benchmark.cost import Cost
from benchmark.errors import InapplicableError
from benchmark.models.classifier_config import CONFIG, WEIGHTS
from benchmark.models.needs import require_offered
from benchmark.models.removal import Engine
from benchmark.models.responses import Responder, Response, Written
from benchmark.models.template import join_context
from benchmark.progress import progress
from benchmark.storage.cache import Entry
from benchmark.storage.files import digest, read_json, write_json
from benchmark.tasks.base import Subject
from benchmark.tasks.classification.loader import ClassifierLoader
from benchmark.tasks.classification.spec import ClassifierSpec
from benchmark.tasks.datasets.contexts import Contexts, without_faults
from benchmark.tasks.datasets.questions import Question

CHECKED_CHARACTERS = (40, 80, 120, 160, 200, 240, 280)  # the check forms whole attention maps of its short texts


class GenerationSubject(Subject):
    """A language model with its data. Making one checks the model and has it respond, unless that is cached.

    Args:
        task: The model and its prompt.
        corpus: The questions.
        continues_line: Whether a response goes on from the prompt after a space, and ends with that line.
    """

    def __init__(self, task: ClassifierSpec, corpus: Contexts, continues_line: bool) -> None:
        self.task, self.corpus, self.continues_line = task, corpus, continues_line
        self.history = []
        runtime, recipe = task.runtime, task.recipe()
        self._template = task.template
        self._stored = task.tuned(corpus.load("train"))
        self._model = digest([recipe["version"], task.tuned_key(self._stored), runtime.cache.rounding])
        longest = max(corpus.questions["test"], key=lambda row: len(row.context.text) * self._fits(row))
        texts = [join_context(longest.context.text[:end], longest.question) for end in (*CHECKED_CHARACTERS, None)]
        loader = ClassifierLoader(
            task, partial(task.load, self._stored.path, texts), self._model, texts, task.model_needs
        )
        check = loader.check
        assert task.prompt
        require_offered(task.needs, check.lacking)
        engine = Engine(loader.classifier, runtime.batch_tokens)
        folder = runtime.cache.folder("passes") / self._model
        self.responder = Responder(engine, corpus.settings.max_new_tokens, continues_line, folder)

        entry = self._answers("test")
        self.questions, self.responses, left_out = self._read("test", entry)
        self.cost = Cost.total({"loading": self._stored.cost, "responses": entry.cost})
        self.fingerprint = digest([recipe, self._model, entry.digests])
        self.fit_fingerprint = digest([self._model, continues_line, recipe["data"]["train"]])
        self.protocol = {"examples": self.fingerprint}
        self.examples = pd.DataFrame(
            row.record() | {"response": own.written.text, "statements": own.statements, "is_cut": own.written.is_cut}
            for row, own in zip(self.questions, self.responses, strict=True)
        )
        self.provenance = {
            "model_revision": task.checkpoint.fingerprint,
            "tuning": "none",
            "subject": self._model,
            "check": asdict(check),
            "prompt": asdict(task.prompt),
            "data_origin": corpus.origin,
            "data_fingerprint": digest(recipe["data"]),
            "rows": {"train": len(corpus.questions["train"]), "test": len(self.responses)},
            "rows_skipped": dict(Counter(corpus.usable[1]) + Counter(left_out)),
            "responses_cut": int(self.examples["is_cut"].sum()),
            "explained": len(self.responses),
        }
        self.provenance["setting"] = self._setting()

    def inputs(self) -> tuple[list[Response], None]:
        """Return the responses to explain. They have no targets: each of their statements is explained."""
        return self.responses, None

    @cached_property
    def training_responses(self) -> list[Response]:
        """The responses on the training documents, which are written on first use."""
        return self._read("train", self._answers("train"))[1]

    def why_not(self, need: str) -> str | None:
        if need == "rationales":
            return None if any(row.evidence for row in self.questions) else "the dataset has no evidence"
        classifier = self.responder.engine.classifier
        try:
            classifier.require([need])
        except InapplicableError:
            return "; ".join(classifier.check.lacking.values())
        return None

    def cautions(self) -> Iterator[str]:
        count = len(self.responses)
        if cut := self.provenance["responses_cut"]:
            yield (
                f"{cut:,} of the {count:,} responses were cut off, by dataset.max_new_tokens="
                f"{self.responder.max_new_tokens} or the model's length. They are explained as far as they go."
            )

    def store(self, directory: Path) -> Path:
        config = {"format": 1, **asdict(self.task.classifier_config)}
        files = {WEIGHTS: (self._stored, WEIGHTS)}
        return self.task.runtime.cache.gather(files, directory / self._model, {CONFIG: config})

    def tokenized(self, response: str) -> Written:
        """Return a response that the model has not written itself, with its tokens."""
        space = " " if self.continues_line and not response[0].isspace() else ""
        ids, ends = self._template.encode_response(space + response)
        return Written(response, ids, [end - len(space) for end in ends])

    def fits(self, context: str, question: str, response_tokens: int = 1) -> bool:
        """Return whether the model reads a whole context, and has room for so many tokens after the prompt."""
        template = self._template
        prompt = template.encode_context(context, question)
        return prompt.content.sum() <= template.max_length and len(prompt.ids) + response_tokens <= template.positions

    def _fits(self, row: Question) -> bool:
        return self.fits(row.context.text, row.question)

    def _answers(self, split: str) -> Entry:
        """Return the cache's entry with each row's response, or None for a row that is too long for the model."""
        rows = self.corpus.questions[split]

        def answer(row: Question) -> Written | None:
            if row.response is None:
                return self.responder.write(row.context.text, row.question) if self._fits(row) else None
            written = self.tokenized(row.response)
            return written if self.fits(row.context.text, row.question, len(written.ids)) else None

        def build(folder: Path) -> None:
            answers = []
            with progress(f"Answering the {split} questions", len(rows)) as advance:
                for row in rows:
                    answers.append(answer(row))
                    advance(1)
            write_json(folder / "responses.json", answers)

        key = [self._model, self.continues_line, self.corpus.recipe(split)]
        return self.task.runtime.cache.get("responses", key, build)

    def _read(self, split: str, entry: Entry) -> tuple[list[Question], list[Response], dict[str, int]]:
        """Return the rows that have a response, those responses, and the number of other rows by their cause."""
        corpus, template = self.corpus, self._template
        rows = corpus.questions[split]
        stored = read_json(entry.path / "responses.json")
        written = {row.name: Written(*own) for row, own in zip(rows, stored, strict=True) if own}
        too_long = f"too long for the model's {template.positions:,} tokens"
        if template.max_length < template.positions:
            too_long = f"too long for model.max_length={template.max_length} or the model itself"

        def fault(own: Written | None) -> str | None:
            return too_long if not own else None if own.ids and own.text.strip() else "with an empty response"

        faults = [fault(written.get(row.name)) for row in rows]
        kept, left_out = without_faults(rows, faults, "rows" if split == "test" else "training rows")
        responses = [
            Response.by_sentence(
                self.responder, row.name, row.context, row.question, written[row.name], corpus.settings.language
            )
            for row in kept
        ]
        return kept, responses, left_out

    def _setting(self) -> str:
        """Return a phrase on what was explained, and on all that was not."""
        facts, corpus = self.provenance, self.corpus
        parts = [f"{len(self.responses):,} responses on {self.examples['document'].nunique():,} documents"]
        if len(corpus.questions["test"]) < len(corpus.usable[0]["test"]):
            parts.append(f"sampled from {len(corpus.usable[0]['test']):,} rows")
        if facts["responses_cut"]:
            parts.append(f"{facts['responses_cut']:,} cut off")
        parts += [f"{count:,} left out as rows {fault}" for fault, count in facts["rows_skipped"].items()]
        return ", ".join([*parts, "removed sources are deleted"])

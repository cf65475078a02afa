"""Counts the work of a cell from its settings and its model's sizes: operations, training steps and bytes on disk.

The operations are those of matrix products, with two for each multiplication and addition. There are counts for
concepts, token scores and cues. Whatever has none says so.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from benchmark.errors import UnavailableError
from benchmark.runner import Job
from benchmark.runtime.device import FLOAT32
from benchmark.runtime.memory import Stage
from benchmark.storage.files import digest
from benchmark.tasks.classification.task import ClassificationTask
from benchmark.tasks.datasets.shortcuts import WORDS_KEPT

Settings = dict[str, Any]

# The tokens of a built-in dataset's texts: the 10th, 30th, 50th, 70th and 90th percentile, by BERT's tokenizer.
LENGTHS = {
    "ag_news": (35, 43, 48, 54, 65),
    "blimp": (2, 3, 5, 6, 7),
    "clinc": (5, 7, 9, 10, 13),
    "hatexplain": (10, 16, 25, 36, 51),
    "imdb": (117, 168, 226, 304, 578),
    "sst2": (10, 17, 22, 28, 38),
    "topics": (16, 17, 19, 20, 22),
    "tweet_eval_offensive": (13, 24, 34, 50, 65),
    "tweet_eval_sentiment": (12, 18, 23, 28, 34),
}
CHARACTERS_PER_TOKEN = 4.3  # the mean of those datasets
TOKENS_PER_WORD = 1.5
RESULT_BYTES, ROW_BYTES = 2**20, 2**10  # of a result's page, and of each test row in its tables
FLAW_PROBES = 1320  # texts that check which flaws were learnt
DELETIONS = 19  # copies of a text for comprehensiveness and sufficiency

# By the class of a method of token scores: its forward passes for a text of n tokens. A gradient costs two.
PASSES: dict[str, Callable[[Settings, float], float]] = {
    **dict.fromkeys(("RandomTokens", "FirstToken", "LastToken", "FromFile"), lambda method, n: 0),
    **dict.fromkeys(("Association", "Rarity", "RandomCues"), lambda method, n: 0),
    **dict.fromkeys(("MeanAttention", "Rollout", "Saloss"), lambda method, n: 1),
    **dict.fromkeys(("Saliency", "InputXGradient", "CpLrp", "AttnLrp", "Gim", "Bcos"), lambda method, n: 2),
    **dict.fromkeys(("Occlusion", "DecompX"), lambda method, n: n + 1),
    **dict.fromkeys(("Lime", "KernelShap"), lambda method, n: method["samples"] or max(method["min_samples"], 16 * n)),
    "ShapleySampling": lambda method, n: method["orders"] * n,
    "IntegratedGradients": lambda method, n: 2 * method["steps"],
    "SequentialIG": lambda method, n: 2 * method["steps"] * n,
}
# The classes of concept methods, by how they are fitted.
PROJECTIONS = ("PCA", "ICA", "RandomConcepts")
GROUPINGS = ("KMeansConcepts", "Subclasses", "ClassLevel", "ClassSplit", "ClassRandom")
AUTOENCODERS = ("ClassifSAE", "RefitClassifSAE", "TopKSAE")
THROUGH_TAIL = {"ConceptSHAP": 2, "HIConcept": 3}  # passes of each training row through the tail


@dataclass(frozen=True)
class Work:
    """One part of a cell's work."""

    name: str
    operations: float | None
    """None if there is no count for it."""
    steps: float = 0
    """Training steps, each counted once for every block that it runs."""
    disk: float = 0
    """Bytes in the cache and in `output_dir`."""
    precision: str = "float32"
    key: str | None = None
    """Cells whose work has the same key do it once. None is the cell's own."""
    is_awaited: bool = False
    """Whether the cells that share it should not start until it is done."""
    runs_model: bool = True
    """Whether it needs more than cached activations and the tail."""


def count_work(job: Job, stages: list[Stage]) -> list[Work]:
    """Return the parts of a cell's work that its task's `stages` do not show to be cached."""
    config = job.config
    by_kind = {"concepts": _Counts.of_concepts, "token_scores": _Counts.of_token_scores, "cues": _Counts.of_cues}
    counts = by_kind.get(job.kind.name)
    if counts and isinstance(job.task, ClassificationTask) and config["dataset"]["task"] == "classification":
        parts = counts(_Counts(job.task, config, job.cell.controls, stages))
    else:
        subject = recipe = digest([config["model"], config["dataset"]])
        with suppress(UnavailableError):
            recipe = digest(job.task.recipe())
        parts = [Work(stage.name, None, disk=stage.disk, key=recipe) for stage in stages]
        parts += [Work(stages[0].name, None, key=f"of {subject}", is_awaited=True), Work("scoring", None)]
    if job.scorer.has_user_code or any(
        _class_of(part) is None for part in (config["method"], *job.cell.controls.values())
    ):
        parts.append(Work("code", None))
    if job.attempt.subject_code:  # nothing of such a cell is shared
        parts = [*(replace(part, key=None) for part in parts), Work("code", None)]
    cached = {stage.name for stage in stages if stage.cached}
    return [part for part in parts if part.name not in cached]


def for_seed(parts: list[Work], seed: int) -> list[Work]:
    """Return the work of the same cell with this seed. Only the cells of one seed share their controls and twins."""
    return [
        replace(part, key=f"{part.key} {seed}") if part.key and part.name in ("controls", "twin") else part
        for part in parts
    ]


class _Counts:
    """The counts for one cell of a text classifier."""

    def __init__(self, task: ClassificationTask, config: Settings, controls: Settings, stages: list[Stage]) -> None:
        self.task, self.config, self.controls = task, config, controls
        self.method = config["method"]
        self.disk = {stage.name: stage.disk for stage in stages}
        self.shape = task.known_shape
        self.precision = task.settings.precision
        self.train_rows, self.test_rows = (task.corpus.expected_rows(split) for split in ("train", "test"))
        self.lengths = self._text_lengths()
        self.result_bytes = RESULT_BYTES + ROW_BYTES * self.test_rows
        self.subject = digest([config["model"], config["dataset"]])
        self.classifier = self.subject
        with suppress(UnavailableError):  # other layers, and other test rows, share the classifier
            self.classifier = digest(task.classifier_key())

    def of_concepts(self) -> list[Work]:
        reading = (self.train_rows + self.test_rows) * self._mean_pass()
        fit = self._concept_fit(self.method)
        controls = [self._concept_fit(control).operations or 0 for control in self.controls.values()]
        controls += map(self._concept_scoring, self.controls.values())
        parts = [
            self._tuning(),
            Work("activations", reading, 0, self.disk["activations"], self.precision, self.subject, is_awaited=True),
            fit,
            Work("scoring", self._concept_scoring(self.method), disk=self.result_bytes, runs_model=False),
        ]
        shared = Work("controls", sum(controls), key=self._controls_key, is_awaited=True, runs_model=False)
        return [*parts, shared] if controls else parts

    def of_token_scores(self) -> list[Work]:
        texts = min(self.task.sample.explain_size or self.test_rows, self.test_rows)
        predicting, deleting = self.test_rows * self._mean_pass(), texts * DELETIONS * self._mean_pass()
        parts = [self._tuning(), Work("predictions", predicting, 0, 0, self.precision, self.subject, is_awaited=True)]
        precision = self.precision
        controls_key: str | None = self._controls_key
        if training := self.task.own_training:  # it trains two classifiers in float32, and explains one of them
            steps = _steps(training, self.train_rows)
            operations = steps * training["batch_size"] * 3 * self._mean_pass() + predicting
            own = Work("fine-tuning", operations, steps * self.shape.blocks, self.disk["fine-tuning"])
            twin = digest([self.subject, training, self.method.get("validation_size")])
            parts += [own, replace(own, name="twin", disk=own.disk / 2, key=twin)]
            precision, controls_key = "float32", None

        draws = sum(control.get("draws", 1) for control in self.controls.values())
        parts += [
            Work("explaining", self._explaining(texts), precision=precision),
            Work("scoring", deleting, disk=self.result_bytes, precision=precision),
            Work("controls", draws * deleting, precision=precision, key=controls_key),
        ]
        parts += [Work(f"extra {extra}", None) for extra in self.method["extras"] if extra != "seqpg"]
        return [*parts, Work("check of the shortcut", None)] if self.task.sample.shortcut else parts

    def of_cues(self) -> list[Work]:
        passes = (self.test_rows + FLAW_PROBES) * self._mean_pass()
        parts = [self._tuning(), Work("predictions", passes, 0, 0, self.precision, self.subject, is_awaited=True)]
        if "activations" in self.task.needs:
            reading = (self.train_rows + self.test_rows) * self._mean_pass()
            parts += [
                Work(
                    "activations", reading, 0, self.disk["activations"], self.precision, self.subject, is_awaited=True
                ),
                self._concept_fit(self.method),
            ]
        else:
            texts = min(self.task.sample.explain_size or self.test_rows, self.test_rows)
            parts.append(Work("explaining", self._explaining(texts), precision=self.precision))
        return [*parts, Work("scoring", 0, disk=self.result_bytes)]

    def _explaining(self, texts: int) -> float | None:
        """Count the passes that explain so many texts, and both classes of each pair of texts in the pointing game."""
        method, evaluator = self.method, self.config["evaluator"]
        passes = PASSES.get(_class_of(method) or "")
        if not passes:
            return None
        operations = texts * fmean(passes(method, n) * self._pass(n) for n in self.lengths)
        half = evaluator["seqpg_length"] - 2
        if "seqpg" in method["extras"] and self.task.has_classes and half <= max(self.lengths):
            pairs = min(evaluator["seqpg_instances"] or self.test_rows, self.test_rows / 2)
            classes = 1 if "removal" in method["needs"] else 2  # perturbed copies serve both
            operations += pairs * classes * passes(method, 2 * half) * self._pass(2 * half)
        return operations

    @property
    def _controls_key(self) -> str:
        return digest([self.subject, self.controls, self.config["evaluator"]])

    def _text_lengths(self) -> list[float]:
        """Return the tokens of a few typical texts, as far as the model reads them."""
        dataset, corpus = self.config["dataset"], self.task.corpus
        if dataset.get("path") or dataset.get("test_path"):  # a user's rows, which the cell's id has read already
            sizes = sorted(getattr(corpus, "natural", corpus).load("test")["text"].str.len())
            lengths = [sizes[len(sizes) * tenth // 10] / CHARACTERS_PER_TOKEN for tenth in range(1, 10, 2)]
        else:
            lengths = list(LENGTHS.get(dataset["name"], [corpus.longest]))
        if self.task.sample.shortcut:
            lengths = [min(length, TOKENS_PER_WORD * WORDS_KEPT) for length in lengths]
        return [min(length, self.task.settings.max_length or self.shape.positions) for length in lengths]

    def _pass(self, text_tokens: float) -> float:
        """Return the operations of one forward pass. A prompt's start runs only once, and is not counted."""
        settings, shape = self.task.settings, self.shape
        if settings.prompt:
            added = len(settings.prompt.partition("{text}")[2] + (settings.answer_prefix or "")) / CHARACTERS_PER_TOKEN
            added += 6 * bool(settings.chat)
        else:  # our prompt lists the classes
            added = (
                4 + 4 * len(self.task.corpus.class_names) if shape.causal and settings.decoder_head == "prompt" else 2
            )
        tokens = text_tokens + added + settings.prompt_length
        return shape.blocks * tokens * (2 * shape.block_parameters + 4 * tokens * shape.width)

    def _mean_pass(self) -> float:
        return fmean(map(self._pass, self.lengths))

    def _tuning(self) -> Work:
        settings, blocks = self.task.settings, self.shape.blocks
        training = vars(settings.training)
        steps = 0 if settings.tuning == "none" else _steps(training, self.train_rows)
        share = min(training["top_layers"] / blocks, 1) if settings.tuning == "top_layers" else 1
        # The backward pass costs one forward pass for the states' gradients, and one for the weights'.
        backward = (1 if settings.tuning == "soft_prompt" else 2) + bool(training["gradient_checkpointing"])
        operations = steps * training["batch_size"] * self._mean_pass() * (1 + share * backward)
        disk = 2 * self.disk["tuning"]  # in the cache, and beside the results
        return Work("tuning", operations, steps * blocks, disk, self.precision, self.classifier, is_awaited=True)

    @property
    def _tail(self) -> float:
        """The operations that take one vector through the blocks above the layer, and through an encoder's head."""
        shape = self.shape
        above = shape.blocks - self.task.layer_in(shape)
        return 2 * (above * shape.block_parameters + (0 if shape.causal else shape.width**2))

    def _concept_fit(self, method: Settings) -> Work:
        name, width, rows = _class_of(method), self.shape.width, self.train_rows
        if name in PROJECTIONS + GROUPINGS:  # a covariance matrix, or about 100 rounds of k-means
            operations = 2 * rows * width * (width if name in PROJECTIONS else 100 * method["concepts"])
            return Work("fit", operations, runs_model=False)
        if name not in (*AUTOENCODERS, *THROUGH_TAIL):
            return Work("fit", None, runs_model=False)
        steps = _steps(method, rows)
        if name in AUTOENCODERS:  # the encoder's product is dense, and so are the dead features' gradients
            weights = 2 * method["expansion"] * width**2
            per_row = 2 * weights + (2 * self._tail if method.get("tail_weight") else 0)
        else:
            weights = method["decoder_width"] * (width + method["concepts"])
            per_row = THROUGH_TAIL[name] * (3 * weights + self._tail)
        operations = steps * min(method["batch_size"], rows) * per_row
        return Work("fit", operations, steps, 2 * FLOAT32 * weights, runs_model=False)

    def _concept_scoring(self, method: Settings) -> float:
        """Count the tail's passes: each text runs whole, rebuilt, and without each active concept or set of them."""
        name, concepts = _class_of(method), method.get("concepts", 1)
        active = 1 if name in GROUPINGS else min(2, concepts) if name in AUTOENCODERS else concepts
        vectors: float = self.test_rows * (2 + active + 4 * min(active, len(self.task.corpus.class_names)))
        vectors += self.test_rows * 2 * active  # for the cards, with each concept and without
        if "shapley" in method["extras"]:
            evaluator = self.config["evaluator"]
            coalitions = min(2 ** min(active / 2, 30), 2 * evaluator["shapley_permutations"] * concepts)
            vectors += min(evaluator["shapley_examples"], self.test_rows) * coalitions
        return vectors * (self._tail + 2 * concepts * self.shape.width)


def _class_of(method: Settings) -> str | None:
    """Return the name of a built-in method's class, or None for a user's."""
    return method["_target_"].rpartition(".")[2] if method["_target_"].startswith("benchmark.") else None


def _steps(training: Settings, rows: int) -> float:
    return float(training["steps"] or (training["epochs"] or 0) * max(1, rows // training["batch_size"]))

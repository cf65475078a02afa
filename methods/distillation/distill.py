"""Attention-guided distillation (Nourbakhsh et al., 2026)."""

from dataclasses import asdict, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmark.errors import require
from benchmark.kinds.translations.explanation import Translations
from benchmark.methods.distillation.attributor import Attributor, divergence
from benchmark.methods.distillation.base import MapLearner
from benchmark.methods.distillation.blocks import Injection
from benchmark.methods.distillation.search import Guide, beam_search
from benchmark.methods.distillation.settings import HEADS, DrawnMapsSettings
from benchmark.methods.distillation.student import Student
from benchmark.methods.distillation.vocabulary import Batch, Padded, stack
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.tasks.translation.codec import Ids, Pairs
from benchmark.tasks.translation.loss import projected_cross_entropy
from benchmark.tasks.translation.scaling import Map, distributions, scale
from benchmark.tasks.translation.settings import TEACHER, MapSettings, Schedule, StudentShape
from benchmark.tasks.translation.subject import TranslationSubject

# The released order of the constructor's parameters.
POSITIONAL = (
    "student",
    "training",
    "attributor",
    "operator",
    "site",
    "heads",
    "beams",
    "length_factor",
    "map_weight",
    "protocol",
    "seed",
)
OF_THE_ARM = ("maps", "nodes", "draws", "shuffles", "seed")
SMALLEST_SHARE = 1e-10  # attention can underflow to 0, where the KL would be infinite


class Sources(NamedTuple):
    """All that a student is given in a test."""

    ids: list[Ids]
    maps: list[Map] | None = None


class Distill(MapLearner, settings=DrawnMapsSettings, positional=POSITIONAL):
    """A new student learns to translate with a teacher's maps mixed into its attention.

    It uses the teacher's token boundaries, renumbered to the tokens seen in training. All students of one seed share
    their first weights, batches and dropout. The authors test with maps of the references themselves. That is
    `protocol=oracle` here, and the default is not.
    """

    def __post_init__(
        self,
        student: dict[str, Any],
        training: dict[str, Any],
        attributor: dict[str, Any] | None = None,
        **teacher_maps: Any,
    ) -> None:
        self.follow(Schedule(**training), "method.training")
        self.guidance, self.shape = replace(MapSettings.among(vars(self)), **teacher_maps), StudentShape(**student)
        self.shape.check("method.student")
        self.every, self.shares_vocabulary = HEADS[self.heads], self.shape.style == "marian"
        self.title = f"Training the student ({self.maps})"
        self.injects = self.maps != "none" and self.protocol != "train_only"
        self.attributor = None
        if self.protocol == "attributor" and self.injects:
            require(attributor, "method.protocol=attributor needs the settings under method.attributor.")
            shared: dict[str, Any] = asdict(self.guidance) | {"protocol": None, "seed": self.seed}
            self.attributor = Attributor(**(attributor or {}), **shared, section="method.attributor")

    @property
    def conditions(self) -> dict[str, Any]:
        """All settings but the maps and the seed. Only students that agree on them are compared."""
        return {key: value for key, value in self.hparams.items() if key not in OF_THE_ARM}

    def build(self, sizes: dict[str, Any]) -> None:
        self.student = Student(self.shape, len(self.source), len(self.target))
        if self.attributor and not hasattr(self.attributor, "sizes"):
            self.attributor.start(sizes["attributor"])

    def fit(self, subject: TranslationSubject) -> None:
        guidance, sizes = self.guidance, self.sizes_for(subject)
        if self.attributor:
            self.attributor.fit(subject)
            self.attributor.requires_grad_(False)
            sizes["attributor"] = self.attributor.sizes

        def maps_of(split: str, pairs: Pairs) -> list[Map] | None:
            if guidance.maps == "none":
                return None
            if self.attributor:
                return list(map(self._scaled, self.attributor.explain(pairs).maps))
            if not self.injects:
                return list(map(distributions, subject.maps(pairs, guidance)))
            is_train = split == "train"
            return subject.maps(pairs if is_train else subject.pairs(split, guidance.validation_target), guidance)

        self.start(sizes)
        self.learn_from(subject, maps_of)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        source = self.student.encode(batch.source, self._injection(batch.maps, "encoder"))
        decoded = self.student.decode(batch.target.given, source, self._injection(batch.maps, "cross"))
        real, output = batch.target.mask, self.student.target_embedding.weight
        loss = projected_cross_entropy(decoded.states[real], output, batch.target.ids[real])
        if self.injects or batch.maps is None or not self.training:
            return {"loss": loss}
        gap = divergence(batch, decoded.attention.mean(dim=1).clamp(min=SMALLEST_SHARE).log())
        return {"loss": loss + self.map_weight * gap, "cross_entropy": loss, "map_divergence": gap}

    def inputs(self, subject: TranslationSubject) -> tuple[Sources | None, Sources | None]:
        """Return the leak-free inputs and the oracle's, as far as the protocol has them."""
        self.batch_tokens, guidance = subject.task.runtime.batch_tokens, self.guidance
        sources = subject.pairs("test").sources
        if not guidance.test_targets:
            return Sources(sources), None
        by_target = {
            target: Sources(sources, subject.maps(subject.pairs("test", target), guidance) if self.injects else None)
            for target in subject.test_targets(guidance)
        }
        oracle = by_target.pop(guidance.reference)
        return by_target.get(TEACHER), oracle

    def explain(self, inputs: Sources | None, targets: Sources | None = None) -> Translations:
        leak_free = inputs and self.translate(inputs)
        is_same = inputs and targets and not self.injects
        return Translations(leak_free, leak_free if is_same else targets and self.translate(targets))

    @torch.no_grad()
    def translate(self, sources: Sources) -> list[Ids]:
        require(
            sources.maps or self.attributor or not self.injects,
            "This student was trained with maps in its attention, so it needs one for each source.",
        )
        hypotheses: dict[int, Ids] = {}

        def process(rows: Rows) -> None:
            ids = [sources.ids[row] for row in rows]
            source = self.source.encode(ids).to(self.device)
            maps = stack([sources.maps[row] for row in rows]).to(self.device) if sources.maps else None
            limits = torch.full((len(ids),), self.sizes["max_tokens"], device=self.device)
            if self.length_factor:
                limits = limits.minimum((self.length_factor * source.mask.sum(dim=1)).long() + 5)

            def follow(sentences: Tensor, tokens: Tensor) -> Injection | None:
                step = tokens.shape[1] - 1
                return None if maps is None else self._injection(maps[sentences, step : step + 1], "cross")

            guide = self._predicting(self.attributor, ids) if self.attributor else follow
            encoded = self.student.encode(source, self._injection(maps, "encoder"))
            found = beam_search(self.student, encoded, guide, limits, self.beams)
            for row, tokens in zip(rows, found, strict=True):
                hypotheses[row] = self.target.decode(tokens)

        in_token_batches([self.beams * len(ids) for ids in sources.ids], 2 * self.batch_tokens, process)
        return [hypotheses[row] for row in range(len(sources.ids))]

    def _injection(self, maps: Tensor | None, site: str) -> Injection | None:
        is_wanted = self.injects and site == self.site
        return Injection(maps, self.operator, self.every) if is_wanted and maps is not None else None

    def _predicting(self, attributor: Attributor, ids: list[Ids]) -> Guide:
        source = attributor.source.encode(ids).to(self.device)
        keys, renumbered = (
            attributor.keys(source),
            attributor.target.encode([self.target.tokens]).ids[0].to(self.device),
        )

        def guide(sentences: Tensor, tokens: Tensor) -> Injection | None:
            of_beams = Padded(source.ids[sentences], source.mask[sentences])
            shares = attributor(keys[sentences], of_beams, renumbered[tokens])[:, -1:].exp().cpu().numpy()
            rows = [
                self._scaled(row[:, : len(ids[index])]) for row, index in zip(shares, sentences.tolist(), strict=True)
            ]
            return self._injection(stack(rows).to(self.device), "cross")

        return guide

    def _scaled(self, predicted: Map) -> Map:
        """The controls that bypass the scaler get back their largest value, 1, which the softmax took away."""
        if self.guidance.attribution is None:
            return predicted / predicted.max(axis=-1, keepdims=True)
        return scale(predicted, self.guidance.scaler)

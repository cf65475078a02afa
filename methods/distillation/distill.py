"""Attention-guided distillation (Nourbakhsh et al., 2026): training and testing a student with a teacher's maps."""

from dataclasses import asdict, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmark.errors import require
from benchmark.kinds.translations.explanation import Translations
from benchmark.methods.distillation.attributor import Attributor, divergence
from benchmark.methods.distillation.base import MapLearner
from benchmark.methods.distillation.blocks import Injection
from benchmark.methods.distillation.settings import HEADS, DistillSettings
from benchmark.methods.distillation.student import Guide, Student, beam_search
from benchmark.methods.distillation.vocabulary import Batch, Padded, stack
from benchmark.runtime.batching import Rows, in_token_batches
from benchmark.tasks.translation.codec import Ids, Pairs
from benchmark.tasks.translation.learning import projected_cross_entropy
from benchmark.tasks.translation.scaling import Map, distributions, scale
from benchmark.tasks.translation.settings import TEACHER, MapSettings
from benchmark.tasks.translation.subject import TranslationSubject

MAP_KEYS = ("maps", "nodes", "draws", "shuffles")  # the settings in which compared students may differ
SMALLEST_SHARE = 1e-10  # attention can underflow to 0, where the KL would be infinite


class Sources(NamedTuple):
    """All that a student is given in a test."""

    ids: list[Ids]
    maps: list[Map] | None = None


class Distill(MapLearner):
    """Nourbakhsh et al. (2026): a new student learns to translate with a teacher's maps mixed into its attention.

    It uses the teacher's token boundaries, renumbered to the tokens seen in training. All students of one seed share
    their first weights, batches and dropout. The authors test with maps of the references themselves. That is
    `protocol=oracle` here, and the default is not.
    """

    settings: DistillSettings

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        super().__init__(seed, **settings)
        self.settings.student.check("method.student")
        self.guidance = MapSettings.among(vars(self.settings))
        self.shares_vocabulary = self.settings.student.style == "marian"
        self.title = f"Training the student ({self.guidance.maps})"
        self.injects = self.guidance.maps != "none" and self.guidance.protocol != "train_only"
        """Whether maps are mixed into its attention. Under `train_only` they are only a target in the loss."""
        self.attributor = None
        if self.guidance.protocol == "attributor" and self.injects:
            self.attributor = Attributor(seed, "method.attributor", **asdict(self.settings.attributor))
            self.attributor.guidance = replace(self.guidance, protocol=None)

    @property
    def conditions(self) -> dict[str, Any]:
        """All settings but the maps and the seed. Only students that agree on them are compared."""
        return {key: value for key, value in asdict(self.settings).items() if key not in MAP_KEYS}

    def build(self, sizes: dict[str, Any]) -> None:
        self.student = Student(self.settings.student, len(self.source), len(self.target))
        if self.attributor and not hasattr(self.attributor, "sizes"):
            self.attributor.create_networks(sizes["attributor"])

    def fit(self, subject: TranslationSubject) -> None:
        guidance = self.guidance
        sizes = self.sizes_for(subject)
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
            if split != "train":
                pairs = subject.pairs(split, guidance.validation_target)
            return subject.maps(pairs, guidance)

        self.create_networks(sizes)
        self.learn_from(subject, maps_of)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        source = self.student.encode(batch.source, self._injection(batch.maps, "encoder"))
        decoded = self.student.decode(batch.target.given, source, self._injection(batch.maps, "cross"))
        real = batch.target.mask
        loss = projected_cross_entropy(
            decoded.states[real], self.student.target_embedding.weight, batch.target.ids[real]
        )
        if self.injects or batch.maps is None or not self.training:
            return {"loss": loss}
        gap = divergence(batch, decoded.attention.mean(dim=1).clamp(min=SMALLEST_SHARE).log())
        return {"loss": loss + self.settings.map_weight * gap, "cross_entropy": loss, "map_divergence": gap}

    def inputs(self, subject: TranslationSubject) -> tuple[Sources | None, Sources | None]:
        """Return the leak-free sources, and the oracle's, whose maps come from the references. Either may be None."""
        self.batch_tokens = subject.runtime.batch_tokens
        guidance = self.guidance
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
        """Translate the leak-free `inputs`, and the oracle's sources, which come as `targets`."""
        leak_free = self.translate(inputs) if inputs else None
        if inputs and targets and not self.injects:  # with no maps, the two are the same
            return Translations(leak_free, leak_free)
        return Translations(leak_free, self.translate(targets) if targets else None)

    @torch.no_grad()
    def translate(self, sources: Sources) -> list[Ids]:
        """Return each source's translation by beam search, in the teacher's token ids."""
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
            if self.settings.length_factor:
                limits = limits.minimum((self.settings.length_factor * source.mask.sum(dim=1)).long() + 5)

            def given_maps(sentences: Tensor, tokens: Tensor) -> Injection | None:
                step = tokens.shape[1] - 1
                return None if maps is None else self._injection(maps[sentences, step : step + 1], "cross")

            guide = self._predicted_maps(self.attributor, ids) if self.attributor else given_maps
            encoded = self.student.encode(source, self._injection(maps, "encoder"))
            found = beam_search(self.student, encoded, guide, limits, self.settings.beams)
            for row, tokens in zip(rows, found, strict=True):
                hypotheses[row] = self.target.decode(tokens)

        in_token_batches([self.settings.beams * len(ids) for ids in sources.ids], 2 * self.batch_tokens, process)
        return [hypotheses[row] for row in range(len(sources.ids))]

    def _injection(self, maps: Tensor | None, site: str) -> Injection | None:
        """Return what mixes the maps into the attention at `site`, or None if none go there."""
        if maps is None or not self.injects or site != self.settings.site:
            return None
        return Injection(maps, self.settings.operator, HEADS[self.settings.heads])

    def _predicted_maps(self, attributor: Attributor, ids: list[Ids]) -> Guide:
        """Return a guide that has the Attributor predict each beam's next row of the map, for these sources."""
        source = attributor.source.encode(ids).to(self.device)
        keys = attributor.keys(source)
        # The Attributor's id for each of the student's tokens.
        renumbered = attributor.target.encode([self.target.tokens]).ids[0].to(self.device)

        def guide(sentences: Tensor, tokens: Tensor) -> Injection | None:
            beam_sources = Padded(source.ids[sentences], source.mask[sentences])
            shares = attributor(keys[sentences], beam_sources, renumbered[tokens])[:, -1:].exp().cpu().numpy()
            rows = [
                self._scaled(row[:, : len(ids[index])]) for row, index in zip(shares, sentences.tolist(), strict=True)
            ]
            return self._injection(stack(rows).to(self.device), "cross")

        return guide

    def _scaled(self, predicted: Map) -> Map:
        """Scale a predicted map as the teacher's would be. A control's has no scaler, and gets back its peak of 1."""
        if self.guidance.attribution is None:
            return predicted / predicted.max(axis=-1, keepdims=True)
        return scale(predicted, self.guidance.scaler)

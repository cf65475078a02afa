"""The text classifier: a template makes token ids, a hooked model runs them, and a read-out picks the class logits."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from benchmark.errors import InapplicableError, require
from benchmark.models.activations import Hidden, Indices, Logits
from benchmark.models.assembly import assemble, require_own_tokenizer
from benchmark.models.attention import Attention
from benchmark.models.checking import Check, Checker, pick_check_texts
from benchmark.models.classifier_config import CONFIG, NO_TRUST, WEIGHTS, ClassifierConfig, Trust, read_config
from benchmark.models.hooked import HookedModel, Reading, States
from benchmark.models.needs import require_offered
from benchmark.models.read_out import ReadOut, append_tokens, using_output_layer
from benchmark.models.template import PlainTemplate, PromptTemplate, Template, TokenIds
from benchmark.models.texts import PAIR, SAMPLE_TEXTS, Text, join_pairs
from benchmark.models.tokens import Batch, Mask, Tokenized, require_embedded
from benchmark.runtime.batching import Rows
from benchmark.runtime.contexts import replaced
from benchmark.storage.files import write_json

# The checks that cover a need, where that is not just the one of its own name.
CHECKS_FOR = {"embeddings": ["gradients"], "relevance": ["gradients", "relevance"]}
UNKNOWN_WORDS = "the tokenizer knows few of the texts' words, so the model reads most of them as its unknown token."


class Attended(NamedTuple):
    """A pass with its attention weights. A soft prompt's positions are included, and come first."""

    weights: list[Attention]
    """One for each block."""
    read_out: Indices
    """The position that the head reads; the first if it pools them all."""
    logits: Logits


class Classifier(nn.Module):
    """A model that maps texts to class logits. Make one with `from_config`, or open a stored one with `load`.

    Args:
        config: The base model, the classes and what is tuned.
        template: Turns texts into token ids.
        backbone: Runs the ids through the model's own `forward`.
        read_out: Picks a prompted model's answers. Without it, the model's output is the class logits.
        soft_prompt: Learnt vectors that precede every text.
    """

    def __init__(
        self,
        config: ClassifierConfig,
        template: Template,
        backbone: HookedModel,
        read_out: ReadOut | None = None,
        soft_prompt: nn.Parameter | None = None,
    ) -> None:
        super().__init__()
        self.config = config
        self.template = template
        self.backbone = backbone
        self.read_out = read_out or ReadOut()
        self.soft_prompt = soft_prompt
        self.tokenizer: Any = template.tokenizer
        self.device: torch.device = backbone.model.device
        self.dtype: torch.dtype = getattr(torch, config.precision)
        self.check = Check()
        self._check_texts: list[str] = []

    @staticmethod
    def from_config(
        config: ClassifierConfig,
        device: torch.device,
        trust: Trust = NO_TRUST,
        texts: Sequence[str] | None = None,
        *,
        gpus: Sequence[int] | None = None,
    ) -> "Classifier":
        """Build a classifier from its base model. Only the weights to be tuned require gradients, and are float32.

        Args:
            config: The base model, the classes and what is tuned.
            device: Where the model goes.
            trust: Which code the checkpoint may run.
            texts: Those on which `require` will check the model. With None, it is checked now, on sample texts.
            gpus: The GPU of each block, for a model that is spread over several.
        """
        parts = assemble(config, device, trust, texts or SAMPLE_TEXTS, gpus)
        classifier = Classifier(config, parts.template, parts.backbone, parts.read_out, parts.soft_prompt)
        classifier.check = parts.check
        for module in classifier.tuned_modules():
            module.float().requires_grad_(True)
        classifier.eval()
        classifier.check_on(texts or ())
        if config.tuning == "none" and not config.stock_class:
            require_own_tokenizer(classifier.tokenizer, config, classifier._check_texts)
        if texts is None:
            classifier.require(["gradients"] if config.prompt_length else [])
        return classifier

    @staticmethod
    def load(
        folder: str | Path,
        device: torch.device | str = "cpu",
        *,
        path: str | None = None,
        verify: bool = True,
        lora_path: str | None = None,
        trust: Trust = NO_TRUST,
        texts: Sequence[str] | None = None,
        gpus: Sequence[int] | None = None,
    ) -> "Classifier":
        """Open the classifier that `save` has stored in `folder`.

        `path`, `lora_path` and `verify` are those of `read_config`, and the other arguments those of `from_config`.
        """
        config = read_config(Path(folder), path=path, lora_path=lora_path, verify=verify)
        classifier = Classifier.from_config(config, torch.device(device), trust, texts or (), gpus=gpus)
        tuned = load_file(Path(folder) / WEIGHTS)
        require(tuned.keys() == classifier.tuned_parameters().keys(), f"{folder} does not fit its base model.")
        classifier.load_state_dict(tuned, strict=False)
        if texts is None:
            classifier.require(["removal"])
        return classifier

    def save(self, folder: Path) -> None:
        """Store the config and the tuned weights. The base model is stored by its name alone."""
        write_json(folder / CONFIG, {"format": 1, **asdict(self.config)})
        tuned = {name: value.detach().cpu().contiguous() for name, value in self.tuned_parameters().items()}
        save_file(tuned, folder / WEIGHTS)

    @property
    def prompt(self) -> str:
        """The user's prompt or the built-in one. Empty for a model with a classification head."""
        return self.template.prompt.template if isinstance(self.template, PromptTemplate) else self.template.suffix

    def tuned_modules(self) -> list[nn.Module]:
        """Return the modules that `config.tuning` trains."""
        if self.config.tuning == "full":
            return [self.backbone]
        if self.config.tuning != "top_layers":
            return []
        blocks = self.backbone.blocks
        if not len(blocks):
            raise InapplicableError(
                f"Cannot find the transformer layers of {type(self.backbone.model).__name__}, to tune the top ones. "
                "Set model.tuning=full."
            )
        return [blocks[max(0, len(blocks) - self.config.top_layers) :], self.backbone.head]

    def tuned_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    # Checking against the model's own `forward`

    def check_on(self, texts: Sequence[str]) -> None:
        """Have `require` check anew, on a few of these texts, or on sample texts if there are none."""
        samples = [f"{text}{PAIR}{text}" if self.config.paired else text for text in SAMPLE_TEXTS]
        chosen = pick_check_texts(texts or samples, self.tokenizer.all_special_tokens)
        tokenized = self.tokenize(chosen)
        content = torch.cat(tokenized.ids)[torch.cat(tokenized.content)].tolist()
        is_mostly_unknown = 2 * content.count(self.tokenizer.unk_token_id) > len(content)
        if texts and is_mostly_unknown and UNKNOWN_WORDS not in self.check.notes:
            self.check.notes.append(UNKNOWN_WORDS)
        lengths = tokenized.lengths
        self._check_texts = [text if length else samples[1] for text, length in zip(chosen, lengths, strict=True)]
        if lengths[0] == lengths[1]:  # padding would go untried
            self._check_texts[1] = samples[0] if self.tokenize(samples).lengths[0] != lengths[0] else samples[1]
        self.check.offers.clear()

    def require(self, needs: Iterable[str], layer: int | None = None) -> None:
        """Raise unless the model offers these `NEEDS`. Each is checked once; `activations` once for each `layer`."""
        check = self.check
        names = dict.fromkeys(["removal", *(name for need in needs for name in CHECKS_FOR.get(need, [need]))])
        if "activations" in names and self.read_out.long_labels:  # ruled out when the classifier was built
            require_offered(["activations"], check.lacking)
        if "activations" in names and layer != check.layer:
            check.forget_activations(layer)
        for name in names:
            if name not in check.offers and name not in check.lacking:
                if not self._check_texts:
                    self.check_on(())
                with self._first_token_only():
                    Checker(self, self._check_texts).run(name, layer)
            require_offered([name], check.lacking)

    def adopt(self, check: Check) -> None:
        """Take over the outcome of an earlier check of the same model."""
        self.check = check
        self.backbone.by_embeddings = check.by_embeddings
        self.backbone.fast_paths -= check.switched_off.keys()

    def encode(self, text: str) -> dict[str, Tensor]:
        """Return the inputs of `reference` for one text: from the tokenizer's own call, unless we add to the model."""
        if isinstance(self.template, PlainTemplate) and not self.prompt and self.backbone.own_head is None:
            return self.template.call_tokenizer(text, self.device)
        batch = self.tokenize([text]).batch([0], self.device)
        inputs = {"input_ids": batch.ids, "attention_mask": batch.mask.long()}
        if batch.types is not None:
            inputs["token_type_ids"] = batch.types
        return inputs

    def reference(self, inputs: dict[str, Tensor]) -> Logits:
        """Return the logits of the model's own `forward` on one encoded text, with no fast path and no padding."""
        require_embedded(inputs["input_ids"], self.tokenizer, self.backbone.vocabulary)
        with self.autocast():
            if self.soft_prompt is not None:
                words = self.backbone.model.get_input_embeddings()(inputs["input_ids"])
                embeddings, mask = self._after_soft_prompt(words, inputs["attention_mask"])
                inputs = {"inputs_embeds": embeddings, "attention_mask": mask}
            return self.backbone.reference(inputs)

    # Texts. Each method runs them in batches of at most `batch_tokens` tokens.

    def tokenize(self, texts: Sequence[Text], *, with_spans: bool = False) -> Tokenized:
        """Return texts, or pairs of them, as token ids, and if `with_spans`, each token's characters."""
        return self.template.tokenize(join_pairs(texts), with_spans=with_spans)

    def predict(self, texts: Sequence[Text], batch_tokens: int = 4096) -> Logits:
        """Return the class logits of texts.

        Args:
            texts: Texts, or pairs of them.
            batch_tokens: The most tokens in one batch.
        """
        return self._map_batches(texts, self, len(self.config.class_names), batch_tokens)

    def hidden(self, texts: Sequence[Text], layer: int, batch_tokens: int = 4096) -> Hidden:
        """Return each text's vector after `layer` blocks, which is what a concept method encodes."""
        blocks = len(self.backbone.blocks)
        require(not blocks or 1 <= layer <= blocks, f"layer must be from 1 to {blocks}.")
        self.require(["activations"], layer)
        width = self.backbone.config.hidden_size
        return self._map_batches(texts, lambda batch: self.run(batch, layer).hidden, width, batch_tokens)

    def predict_edited(
        self, texts: Sequence[Text], layer: int, edit: Callable[[Hidden], Hidden], batch_tokens: int = 4096
    ) -> Logits:
        """Return the class logits of texts, when `edit` changes each one's vector after `layer` blocks."""

        def logits(batch: Batch) -> Logits:
            hidden, _, context = self.run(batch, layer, with_context=layer < len(self.backbone.blocks))
            edited = edit(hidden.float()).to(hidden.dtype)
            with self.autocast():
                if context is None:
                    return self.backbone.isolated(edited, layer)
                return self.backbone.in_context(edited, context.padded_left(), layer)

        self.require(["activations"], layer)
        return self._map_batches(texts, logits, len(self.config.class_names), batch_tokens, constant=0)

    def label_probability(self, texts: Sequence[Text], batch_tokens: int = 4096) -> Float[Tensor, "text"]:
        """Return the probability that the model answers each text with one of the user's label words."""
        if self.read_out.long_labels:
            return self.predict(texts, batch_tokens).exp().sum(dim=1)
        tokens = self.read_out.label_tokens

        def probabilities(batch: Batch) -> Tensor:
            return self(batch).softmax(dim=1)[:, tokens]

        with using_output_layer(self.backbone.model, self.read_out.whole_output_layer):
            return self._map_batches(texts, probabilities, len(tokens), batch_tokens).sum(dim=1)

    # Batches of token ids

    def forward(self, batch: Batch) -> Logits:
        return self.run(batch).logits

    def run(
        self, batch: Batch, layer: int | None = None, *, with_context: bool = False, read: Mask | None = None
    ) -> Reading:
        """Return the class logits and, from the same pass, the vectors after `layer` blocks and their `Context`.

        With `read`, the logits are a language model's after each token at which it is true, row by row.
        """
        if read is not None or not self.read_out.long_labels:
            return self._run_model(batch, layer, with_context=with_context, read=read)
        logits = self.read_out.log_probabilities(lambda starts: self._run_model(append_tokens(batch, starts)).logits)
        return Reading(logits[:, :0], logits, None)

    def first_states(self, batch: Batch) -> States:
        """Return, in float32, what the first block receives for the batch's tokens. Attributions refer to these."""
        self.require(["gradients"])
        if self.backbone.first_layer != 0:
            return self._embed(batch).float()
        with self.autocast():
            if self.soft_prompt is None:
                return self.backbone.first_states(self._complete(batch)).float()
            states = self._first_states_after_soft_prompt(self._embed(batch), batch.mask)
        return states[:, self.config.prompt_length :].float()

    def from_first_states(self, states: States, mask: Mask, read: Mask | None = None) -> Logits:
        """Return the logits of `run`, from states such as `first_states` returns."""

        def next_logits(starts: Sequence[TokenIds]) -> Logits:
            longer = append_tokens(self.backbone.dummy_batch(mask), starts)
            added = longer.mask.shape[1] - mask.shape[1]
            of_text = F.pad(states, (0, 0, 0, added)).repeat_interleave(len(starts), dim=0)
            is_text = F.pad(mask, (0, added))[..., None].repeat_interleave(len(starts), dim=0)
            with torch.no_grad():
                of_starts = self.first_states(longer)
            return self._run_model_from(of_text.where(is_text, of_starts), longer.mask)

        if read is None and self.read_out.long_labels:
            return self.read_out.log_probabilities(next_logits)
        return self._run_model_from(states, mask, read)

    def attention(self, batch: Batch) -> Attended:
        """Return a pass's attention weights. For long label words, it is the pass that picks their first token."""
        self.require(["attention"])
        with self._first_token_only(), self.backbone.recording_attention() as weights:
            logits = self(batch)
        positions = self.backbone.read_positions(self._complete(batch).mask)
        return Attended(weights, positions + self.config.prompt_length, logits)

    def autocast(self) -> torch.autocast:
        """Return a context in which the model computes in its precision."""
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    @torch.no_grad()
    def _map_batches(
        self,
        texts: Sequence[Text],
        compute: Callable[[Batch], Tensor],
        width: int,
        batch_tokens: int,
        constant: int | None = None,
    ) -> Float[Tensor, "text width"]:
        tokenized = self.tokenize(texts)
        found: dict[int, Tensor] = {}

        def process(rows: Rows) -> None:
            found.update(zip(rows, compute(tokenized.batch(rows, self.device)).float(), strict=True))

        self.backbone.in_batches(
            tokenized.ids, batch_tokens, process, added=self.config.prompt_length, constant=constant
        )
        if not found:
            return torch.empty(0, width, device=self.device)
        return torch.stack([found[row] for row in sorted(found)])

    def _first_token_only(self) -> AbstractContextManager[Any]:
        """Have passes in the block return the next token's logits, even if the label words are long."""
        return replaced(self, "read_out", replace(self.read_out, long_labels=[]))

    def _run_model(
        self, batch: Batch, layer: int | None = None, *, with_context: bool = False, read: Mask | None = None
    ) -> Reading:
        batch = self._complete(batch)
        embeddings = None
        if self.soft_prompt is not None:
            embeddings, mask = self._after_soft_prompt(self._embed(batch), batch.mask)
            batch = self.backbone.dummy_batch(mask)
            read = None if read is None else F.pad(read, (self.config.prompt_length, 0))
        with self.autocast():
            return self.backbone.run(batch, layer, embeddings=embeddings, with_context=with_context, read=read)

    def _run_model_from(self, states: States, mask: Mask, read: Mask | None = None) -> Logits:
        states = states.to(self.backbone.model.get_input_embeddings().weight.dtype)
        with self.autocast():
            if self.soft_prompt is not None:
                prompt = self._first_states_after_soft_prompt(states[:, :0], mask[:, :0])
                states, mask = torch.cat([prompt, states], dim=1), F.pad(mask, (prompt.shape[1], 0), value=True)
                read = None if read is None else F.pad(read, (prompt.shape[1], 0))
            return self.backbone.from_first_states(states, mask, read)

    def _embed(self, batch: Batch) -> States:
        """Return the word embeddings. A pair's second text also gets what its token type adds over the first's."""
        batch = self._complete(batch)
        embeddings = self.backbone.model.get_input_embeddings()(batch.ids)
        types = getattr(getattr(self.backbone.trunk, "embeddings", None), "token_type_embeddings", None)
        if batch.types is None or types is None or len(types.weight) < 2:
            return embeddings
        return embeddings + (batch.types == 1)[..., None] * (types.weight[1] - types.weight[0])

    def _complete(self, batch: Batch) -> Batch:
        """Give a batch that was put together by hand what the template would have: token types, and a true mask."""
        require_embedded(batch.ids, self.tokenizer, self.backbone.vocabulary)
        if isinstance(self.template, PromptTemplate):
            return batch
        has_types = self.config.paired and not self.prompt and "token_type_ids" in self.tokenizer.model_input_names
        if batch.types is None and has_types:  # the second text starts after the first separator
            is_separator = batch.ids == self.tokenizer.sep_token_id
            batch = batch._replace(types=(is_separator.cumsum(dim=1) > is_separator).long())
        return batch.without_trailing(self.template.skipped_id)

    def _after_soft_prompt(self, embeddings: States, mask: Mask) -> tuple[States, Mask]:
        assert self.soft_prompt is not None
        prompt = self.soft_prompt.to(embeddings.dtype).expand(len(embeddings), -1, -1)
        return torch.cat([prompt, embeddings], dim=1), F.pad(mask, (prompt.shape[1], 0), value=True)

    def _first_states_after_soft_prompt(self, embeddings: States, mask: Mask) -> States:
        embeddings, mask = self._after_soft_prompt(embeddings, mask)
        return self.backbone.first_states(self.backbone.dummy_batch(mask), embeddings)

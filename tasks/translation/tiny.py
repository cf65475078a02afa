"""`marian_tiny`: a small Marian model and its tokenizer, trained from scratch and saved as a usual checkpoint."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from torch import Tensor, nn
from transformers import MarianConfig, MarianMTModel, MarianTokenizer

from benchmark.errors import UserError, require
from benchmark.models.pretrained import quiet
from benchmark.runtime.contexts import seeded
from benchmark.storage.files import write_json
from benchmark.tasks.translation.codec import Codec, Languages, Pairs
from benchmark.tasks.translation.corpus import ParallelCorpus
from benchmark.tasks.translation.learning import Learner, TrainingData, projected_cross_entropy
from benchmark.tasks.translation.settings import TinySettings
from benchmark.tasks.translation.teachers import ForcedBatch, Marian

EOS, UNK, PAD = range(3)


def train_tiny(folder: Path, corpus: ParallelCorpus, settings: TinySettings, device: torch.device) -> None:
    """Train a tokenizer and a model on the corpus's training pairs, and save both in `folder`."""
    rows = corpus.splits["train"]
    max_tokens = corpus.settings.max_tokens
    tokenizer = learn_tokenizer(folder, [*rows["source"], *rows["reference"]], settings.vocabulary, corpus.languages)
    pairs = Codec(tokenizer, [], ([], [])).encode(rows["source"], rows["reference"])
    pairs = pairs.select(pairs.within(max_tokens))
    require(len(pairs), f"Every training pair has a side of over {max_tokens} tokens. Raise dataset.max_tokens.")
    tiny = TinyMarian(len(tokenizer), max_tokens, settings)
    data = TrainingData(pairs.targets, lambda rows: pairs.select(rows.tolist()))
    tiny.learn(data, None, settings.seed, device, "Training the teacher")
    with quiet():
        tiny.model.save_pretrained(folder)
    write_json(folder / "history.json", tiny.history)


def learn_tokenizer(folder: Path, texts: Sequence[str], size: int, languages: Languages) -> MarianTokenizer:
    """Train one vocabulary of at most `size` pieces for both languages, as OPUS-MT does, and save it in `folder`."""
    written = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=written,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=0.9999,
            normalization_rule_name="identity",  # under NFKC it could never write a Chinese comma or a Thai sara am
            eos_id=EOS,
            unk_id=UNK,
            pad_id=PAD,
            bos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
    except RuntimeError as error:
        raise UserError(f"Cannot learn {size} tokens from this corpus ({error}). Raise model.vocabulary.") from None
    pieces = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    write_json(folder / "vocab.json", {pieces.id_to_piece(index): index for index in range(len(pieces))})
    for side in ("source", "target"):
        (folder / f"{side}.spm").write_bytes(written.getvalue())
    with warnings.catch_warnings(action="ignore"):  # it recommends a package that tokenising never calls
        source, target, ids = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
        tokenizer = MarianTokenizer(source, target, ids, source_lang=languages[0], target_lang=languages[1])
    tokenizer.save_pretrained(folder)
    return tokenizer


class TinyMarian(Learner):
    """A new Marian model, with the loss that trains it."""

    def __init__(self, vocabulary: int, max_tokens: int, settings: TinySettings) -> None:
        super().__init__(settings.training, "model.training")
        sizes = {"layers": settings.layers, "attention_heads": settings.heads, "ffn_dim": 4 * settings.hidden}
        sides: dict[str, Any] = {
            f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()
        }
        config = MarianConfig(
            vocab_size=vocabulary,
            d_model=settings.hidden,
            dropout=settings.dropout,
            activation_function="relu",  # under Marian's SiLU, DeepLIFT would rescale nothing
            scale_embedding=True,
            max_position_embeddings=max_tokens,
            pad_token_id=PAD,
            decoder_start_token_id=PAD,
            eos_token_id=EOS,
            forced_eos_token_id=EOS,
            init_std=(3 * settings.hidden) ** -0.5,
            **sides,
        )
        config._attn_implementation = "eager"  # on short sentences, faster than the fused kernel
        with seeded(settings.seed):
            self.model: Any = MarianMTModel(config)
            nn.init.normal_(self.model.lm_head.weight, std=settings.hidden**-0.5)  # the embeddings too

    def transfer_batch_to_device(self, batch: Pairs, *_: Any, **__: Any) -> ForcedBatch:
        return Marian(self.model).forced(batch, [])

    def losses(self, batch: ForcedBatch) -> dict[str, Tensor]:
        states, real = Marian(self.model).read(batch), batch.target != PAD
        return {"loss": projected_cross_entropy(states[real], self.model.lm_head.weight, batch.target[real])}

"""What the steps share: the device, random checkpoints, generated texts, and a way to run a cell."""

import gc
import platform
from contextlib import suppress
from functools import cached_property, partial
from importlib.metadata import PackageNotFoundError, version

import pandas as pd
import torch
import torch.nn.functional as F
import transformers

from benchmark.config.arguments import parse
from benchmark.errors import UserError
from benchmark.models.hooks import on_input, recording
from benchmark.models.pretrained import quiet
from benchmark.runner import LIBRARIES, Job
from benchmark.runtime.contexts import seeded
from benchmark.runtime.device import GB, Runtime, why_no_cuda
from benchmark.version import __version__
from tests import tiny
from tests.speed.setup import COMPOSER

CLASSES = ["negative", "positive"]
PROMPT = ["model.prompt=Review: {text}\nIs this review positive or negative?", "model.chat=true"]
PROMPT += ["model.answer_prefix=The review is"]


class SkipError(Exception):
    """The step cannot run on this machine, which is no fault of the product."""


class JobWithoutPage(Job):
    """A page is drawn from stored files, on no device, and takes longer than a tiny cell."""

    def _write_page(self, result):
        pass


class Bench:
    """Makes each input in `folder` when it is first asked for."""

    def __init__(self, device, folder, is_tiny=False):
        if device.startswith("cuda") and not torch.cuda.is_available():
            raise UserError(f"There is no GPU to check: {why_no_cuda()}, or try --device cpu --tiny.")
        self.device = Runtime(None, requested_device=device).device
        self.folder = folder
        self.is_tiny = is_tiny
        gc.freeze()  # or each cell's collections walk through all that was imported

    def pick(self, full, tiny):
        return tiny if self.is_tiny else full

    def machine(self):
        facts = {"device": str(self.device), "glassbench": __version__, "python": platform.python_version()}
        for name in (*LIBRARIES, "accelerate", "captum"):
            with suppress(PackageNotFoundError):
                facts[name] = version(name)
        if self.device.type == "cuda":
            card = torch.cuda.get_device_properties(self.device)
            facts |= {"gpu": card.name, "gpu_gb": round(card.total_memory / GB), "cuda": torch.version.cuda}
        return facts | {"threads": torch.get_num_threads()}

    def job(self, *overrides, place="card", has_page=False):
        """Return a cell on the device. Cells share a cache only if they have the same `place`."""
        folders = [f"{key}={self.folder / place / key}" for key in ("output_dir", "cache_dir")]
        defaults = [f"device={self.device}", "data_dir=null", "wandb.mode=disabled", *folders]
        (expanded,) = COMPOSER.expand(parse([*defaults, *overrides]))
        return (Job if has_page else JobWithoutPage)(COMPOSER.cell(expanded))

    @cached_property
    def sentence_encoder(self):
        with quiet():
            return f"evaluator.sentence_encoder={tiny.save_checkpoint(self.folder / 'encoder', 'bert')}"

    def reviews(self, sentences=1, rows=200):
        """Return the overrides for a file of generated texts in two classes, each of so many sentences."""
        file = self.folder / f"reviews-{sentences}-{rows}.csv"
        if not file.exists():
            table = tiny.topics(size=rows)
            texts = [" ".join(table["text"][(row + step) % rows] for step in range(sentences)) for row in range(rows)]
            labels = [CLASSES[label % 2] for label in table["label"]]
            pd.DataFrame({"text": texts, "label": labels}).to_csv(file, index=False)
        return ["dataset=custom", f"dataset.path={file}"]

    def classifier(self, shape):
        """Return the folder of a float32 model of this `Shape`, with a head for `CLASSES`."""
        folder = self._folder_of("classifier", shape)
        if not folder.exists():
            tokenizer = tiny.tokenizer(shape.family)
            config = _config(shape, tokenizer, id2label=dict(enumerate(CLASSES)))
            config.initializer_range = shape.width**-0.5
            with seeded(0), quiet():
                model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
                _balance_head(model, tokenizer)
                tiny.save(folder, model, tokenizer)
        return folder

    def language_model(self, shape):
        """Return the folder of a bfloat16 Llama of this `Shape`, with a chat template and a token for each class.

        All blocks have the same matrices, which `torch.save` writes once: Llama-8B takes 2.4 GB of disk, and its
        full 15 GB on a GPU. Each norm has random signs of its own, so that no two blocks compute the same.
        """
        folder = self._folder_of("language_model", shape)
        if folder.exists():
            return folder
        tokenizer = tiny.chat_tokenizer()
        tokenizer.add_tokens([f" {name}" for name in CLASSES])
        config = _config(shape, tokenizer, architectures=["LlamaForCausalLM"])
        with torch.device("meta"):
            names = transformers.AutoModelForCausalLM.from_config(config).state_dict()
        matrices, weights = {}, {}
        with seeded(0):
            for name, empty in names.items():
                if empty.dim() == 1:
                    weights[name] = torch.randn(empty.shape).sign().bfloat16()
                    continue
                role = name.rsplit(".", 2)[-2]  # such as `q_proj`
                if role not in matrices:
                    matrix = torch.randn(empty.shape, dtype=torch.bfloat16, device=self.device)
                    matrices[role] = matrix.mul_(1 if role == "embed_tokens" else empty.shape[1] ** -0.5).cpu()
                weights[name] = matrices[role]
        if shape.tied:
            del weights["lm_head.weight"]
        draft = tiny.save(folder.with_suffix(".draft"), config, tokenizer)
        torch.save(weights, draft / "pytorch_model.bin")
        return draft.rename(folder)

    def _folder_of(self, kind, shape):
        return self.folder / kind / "-".join(map(str, [shape.family, shape.width, shape.blocks, shape.inner]))


@torch.no_grad()
def _balance_head(model, tokenizer):
    """Give the logits a mean of 0 and a spread of 2. A random head gives all texts one class, and metrics near 0."""
    last = [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]
    ids = tokenizer(tiny.topics()["text"][:32].tolist(), max_length=8, truncation=True, return_tensors="pt").input_ids
    with recording(partial(on_input, last)) as seen:
        model(ids)
    vectors = seen[0].flatten(0, -2)
    mean = F.normalize(vectors.mean(dim=0), dim=0)
    last.weight -= torch.outer(last.weight @ mean, mean)
    last.weight *= 2 / (vectors @ last.weight.T).std()


def _config(shape, tokenizer, **changes):
    sizes = {"hidden_size": shape.width, "num_hidden_layers": shape.blocks, "num_attention_heads": shape.heads}
    sizes[{"distilbert": "hidden_dim", "gpt2": "n_inner"}.get(shape.family, "intermediate_size")] = shape.inner
    sizes |= {"vocab_size": shape.vocabulary, "max_position_embeddings": shape.positions}
    if shape.family == "llama":
        sizes["num_key_value_heads"] = shape.heads * shape.key_value_width // shape.width
        sizes["tie_word_embeddings"] = shape.tied
    if shape.family == "modernbert":
        sizes |= {"cls_token_id": tokenizer.cls_token_id, "sep_token_id": tokenizer.sep_token_id}
    tokens = {"pad_token_id": tokenizer.pad_token_id or 0, "bos_token_id": None, "eos_token_id": None}
    return transformers.AutoConfig.for_model(shape.family, **sizes, **tokens, **changes)

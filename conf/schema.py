"""The types of the general settings, models and datasets, so that Hydra refuses a wrong key or value.

Each file of `model/` and `dataset/` starts from one of these schemas, as in `defaults: [/schema/model/classifier]`.
"""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, SI

from benchmark.evaluator.settings import EvaluatorSettings
from benchmark.tasks.classification.settings import ClassifierSettings
from benchmark.tasks.datasets.built_in import TextSettings
from benchmark.tasks.datasets.clinc import ClincSettings
from benchmark.tasks.datasets.contexts import ContextSettings, XquadSettings
from benchmark.tasks.datasets.corpus import SampleSettings
from benchmark.tasks.datasets.next_token import BlimpSettings, NextTokenSettings
from benchmark.tasks.datasets.sources import CustomSettings
from benchmark.tasks.parentheses.data import ParenthesesSettings
from benchmark.tasks.parentheses.settings import PopulationSettings
from benchmark.tasks.recommendation.data import MovieLensSettings
from benchmark.tasks.recommendation.settings import RecommenderSettings
from benchmark.tasks.translation.corpus import CorpusSettings
from benchmark.tasks.translation.settings import TeacherSettings, TinySettings

EXPLAIN_SIZE = SI("${if_flawed:null,${by_scale:8,100,null}}")


@dataclass
class Wandb:
    """The `wandb.*` settings: where runs are logged, and what they may hold."""

    mode: str = "auto"
    """`auto` takes `$WANDB_MODE` if it is set, and else uploads if you are logged in. Or `online`, `offline` or
    `disabled`.
    """
    project: str = "glassbench"
    """The W&B project."""
    entity: str | None = None
    """The W&B team. None is your own account."""
    group: str | None = None
    """None groups a sweep by its preset and a hash of its cells, so a repeated command keeps its group."""
    own_texts: bool = False
    """Also send what may hold your own texts: rows, plots, warnings, prompts, class names and paths."""
    examples: int | None = None
    """Test rows in `tables/examples`. None is 50 of public data and none of yours. A number sends your rows too."""


@dataclass
class Resources:
    """The `resources.*` settings: what a SLURM job asks for."""

    gpus: int = MISSING
    """GPUs that a SLURM job asks for. By default, none if cached activations suffice. A large model has its own
    defaults for all four keys.
    """
    cpus: int = MISSING
    """CPU cores that a SLURM job asks for."""
    memory_gb: int = MISSING
    """RAM that a SLURM job asks for, in GB."""
    minutes: int = MISSING
    """The time limit of a SLURM job. By default it follows from the job's estimate, up to the model's limit."""


@dataclass
class Config:
    """All settings of a cell. The defaults of the general ones are in `config.yaml`."""

    method: Any = MISSING
    model: Any = MISSING
    dataset: Any = MISSING
    evaluator: EvaluatorSettings = field(default_factory=EvaluatorSettings)
    wandb: Wandb = field(default_factory=Wandb)
    resources: Resources = field(default_factory=Resources)
    description: str = ""
    seed: int = MISSING
    """Seeds the method and its controls. The classifier has `model.seed`, so all seeds share one classifier."""
    scale: str = MISSING
    """`smoke` (for tests), `small` (minutes on a CPU) or `paper`. It sets sizes and steps. Each model has its own
    default.
    """
    output_dir: str = MISSING
    """Where results go."""
    cache_dir: str | None = MISSING
    """None takes `$GLASSBENCH_CACHE`, or else your cache folder."""
    data_dir: str | None = MISSING
    """Holds local copies of datasets, a folder for each. None takes `$GLASSBENCH_DATA`."""
    device: str = MISSING
    """`auto` takes CUDA if there is one. Or `cpu`, `cuda` or `cuda:N`."""
    batch_tokens: int | None = MISSING
    """Padded tokens in an inference batch, halved until it fits. None is 8,192 on a GPU and 1,024 on a CPU."""
    check_memory: bool = MISSING
    """Whether to refuse a cell whose estimated memory does not fit the device, even with smaller batches."""
    force: bool | None = MISSING
    """Whether to fit and score a finished cell again. None does so only if the cell runs code of yours."""
    tf32: bool = False
    """Let CUDA multiply float32 matrices with 10 bits of mantissa. Such cells have ids of their own."""
    objective: Any = None
    """The metric that ranks a sweep's table, and that a search tunes for and `decide` waits for. Or a list of them."""
    fit_seeds: int = 1
    """How many seeds each method that is fitted gets, unless the command gives `seed`. Other methods run once."""


@dataclass
class Choice:
    """The keys that every method, model and dataset has. `_target_` is the class that its other keys go to."""

    name: str = MISSING
    description: str = ""
    task: str = "classification"
    _target_: str = MISSING


@dataclass
class ClassifierModel(ClassifierSettings, Choice):
    """A classifier of texts, or a backbone that is tuned into one."""

    _target_: str = "benchmark.tasks.classification.task.ClassificationTask"
    default_scale: str = "small"


@dataclass
class TextDataset(TextSettings, Choice):
    """A built-in dataset of labelled texts."""

    _target_: str = "benchmark.tasks.datasets.built_in.LabelledTexts"
    explain_size: int | None = EXPLAIN_SIZE


@dataclass
class ClincDataset(ClincSettings, Choice):
    """CLINC, whose hidden intents are a known answer for concepts."""

    _target_: str = "benchmark.tasks.datasets.clinc.Clinc"
    explain_size: int | None = EXPLAIN_SIZE


@dataclass
class TopicsDataset(SampleSettings, Choice):
    """Generated sentences with known sub-topics."""

    _target_: str = "benchmark.tasks.datasets.topics.Topics"
    explain_size: int | None = EXPLAIN_SIZE


@dataclass
class CustomDataset(CustomSettings, Choice):
    """The user's own texts."""

    _target_: str = "benchmark.tasks.datasets.custom.CustomTexts"
    explain_size: int | None = EXPLAIN_SIZE


@dataclass
class NextTokenDataset(NextTokenSettings, Choice):
    """The user's own prefixes, each with a target token and a foil."""

    _target_: str = "benchmark.tasks.datasets.next_token.NextTokens"
    explain_size: int | None = EXPLAIN_SIZE


@dataclass
class BlimpDataset(BlimpSettings, Choice):
    """BLiMP's minimal pairs, as next-token examples."""

    _target_: str = "benchmark.tasks.datasets.next_token.Blimp"


@dataclass
class ContextDataset(ContextSettings, Choice):
    """The user's own contexts, each with a question."""

    _target_: str = "benchmark.tasks.datasets.contexts.Contexts"
    explain_size: int | None = EXPLAIN_SIZE


@dataclass
class XquadDataset(XquadSettings, Choice):
    """XQuAD's questions, each on its paragraph among distractors."""

    _target_: str = "benchmark.tasks.datasets.contexts.Xquad"
    explain_size: int | None = EXPLAIN_SIZE


@dataclass
class RecommenderModel(RecommenderSettings, Choice):
    """A sequential recommender that is trained from scratch."""

    task: str = "recommendation"
    _target_: str = "benchmark.tasks.recommendation.task.RecommendationTask"
    default_scale: str = "small"


@dataclass
class MovieLensDataset(MovieLensSettings, Choice):
    """MovieLens, as each user's sequence of movies."""

    task: str = "recommendation"
    _target_: str = "benchmark.tasks.recommendation.data.MovieLens"


@dataclass
class ReadyTeacher(TeacherSettings, Choice):
    """A trained translation model, whose attribution maps are studied."""

    task: str = "translation"
    _target_: str = "benchmark.tasks.translation.task.ReadyTeacherTask"
    default_scale: str = "small"


@dataclass
class TinyTeacher(TinySettings, Choice):
    """A small translation model that is trained from scratch on the corpus."""

    task: str = "translation"
    _target_: str = "benchmark.tasks.translation.task.TinyTeacherTask"
    default_scale: str = "small"


@dataclass
class ParallelDataset(CorpusSettings, Choice):
    """Pairs of a sentence and its translation."""

    task: str = "translation"
    _target_: str = "benchmark.tasks.translation.corpus.ParallelCorpus"


@dataclass
class PopulationModel(PopulationSettings, Choice):
    """Many small Transformers that are trained on parentheses."""

    task: str = "parentheses"
    _target_: str = "benchmark.tasks.parentheses.task.PopulationTask"
    default_scale: str = "small"


@dataclass
class ParenthesesDataset(ParenthesesSettings, Choice):
    """Generated strings of parentheses."""

    task: str = "parentheses"
    _target_: str = "benchmark.tasks.parentheses.data.Parentheses"


SCHEMAS: dict[str, dict[str, type]] = {
    "model": {
        "classifier": ClassifierModel,
        "recommender": RecommenderModel,
        "teacher": ReadyTeacher,
        "tiny_teacher": TinyTeacher,
        "population": PopulationModel,
    },
    "dataset": {
        "texts": TextDataset,
        "clinc": ClincDataset,
        "topics": TopicsDataset,
        "custom": CustomDataset,
        "next_token": NextTokenDataset,
        "blimp": BlimpDataset,
        "contexts": ContextDataset,
        "xquad": XquadDataset,
        "movielens": MovieLensDataset,
        "parallel": ParallelDataset,
        "parentheses": ParenthesesDataset,
    },
}


def register() -> None:
    """Store the schemas with Hydra, under the names that the YAML files use."""
    store = ConfigStore.instance()
    store.store(name="glassbench_schema", node=Config)
    for group, schemas in SCHEMAS.items():
        for name, schema in schemas.items():
            store.store(group=f"schema/{group}", name=name, node=schema, package=group)

"""The types of all settings, so that a wrong key or value is refused. The values are in the YAML files."""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, SI

from benchmark.evaluator import EvaluatorSettings
from benchmark.tasks.classification.corpus import SampleSettings
from benchmark.tasks.classification.custom import CustomSettings
from benchmark.tasks.classification.data import TextSettings
from benchmark.tasks.classification.settings import ClassifierSettings

EXPLAIN_SIZE = SI("${by_scale:8,100,null}")


@dataclass
class Wandb:
    mode: str = "auto"
    project: str = "glassbench"
    entity: str | None = None
    group: str | None = None
    examples: int = MISSING


@dataclass
class Resources:
    gpus: int = MISSING
    cpus: int = MISSING
    memory_gb: int = MISSING
    minutes: int = MISSING


@dataclass
class Config:
    method: Any = MISSING
    model: Any = MISSING
    dataset: Any = MISSING
    evaluator: EvaluatorSettings = field(default_factory=EvaluatorSettings)
    wandb: Wandb = field(default_factory=Wandb)
    resources: Resources = field(default_factory=Resources)
    description: str = ""
    seed: int = MISSING
    scale: str = MISSING
    output_dir: str = MISSING
    cache_dir: str | None = MISSING
    data_dir: str | None = MISSING
    device: str = MISSING
    batch_tokens: int | None = MISSING
    check_memory: bool = MISSING
    force: bool = MISSING


@dataclass
class Choice:
    """What every method, model and dataset says about itself."""

    name: str = MISSING
    description: str = ""
    task: str = "classification"
    _target_: str = MISSING


@dataclass
class ClassifierModel(ClassifierSettings, Choice):
    _target_: str = "benchmark.tasks.classification.task.ClassificationTask"
    default_scale: str = "small"


@dataclass
class TextDataset(TextSettings, Choice):
    _target_: str = "benchmark.tasks.classification.data.LabelledTexts"
    explain_size: int | None = field(default=EXPLAIN_SIZE, kw_only=True)


@dataclass
class TopicsDataset(SampleSettings, Choice):
    _target_: str = "benchmark.tasks.classification.topics.Topics"
    explain_size: int | None = field(default=EXPLAIN_SIZE, kw_only=True)


@dataclass
class CustomDataset(CustomSettings, Choice):
    _target_: str = "benchmark.tasks.classification.custom.CustomTexts"
    explain_size: int | None = field(default=EXPLAIN_SIZE, kw_only=True)


@dataclass
class AnyMethod(Choice):
    kind: str = MISSING
    version: int = MISSING
    controls: list[str] = MISSING
    control_settings: dict[str, Any] = MISSING
    extras: list[str] = MISSING
    needs: list[str] = field(default_factory=list, kw_only=True)
    """What it asks of a classifier: removal, embeddings, gradients, attention, activations or rationales."""


@dataclass
class ConceptMethod(AnyMethod):
    concepts: int = MISSING


@dataclass
class SparseAutoencoder(ConceptMethod):
    k: int = MISSING
    expansion: int = MISSING
    steps: int = MISSING
    batch_size: int = MISSING
    lr: float = MISSING
    dead_after: int | None = MISSING


@dataclass
class ClassifSAE(SparseAutoencoder):
    rate: float = MISSING
    reconstruction_weight: float = MISSING
    classification_weight: float = MISSING
    rate_weight: float = MISSING
    tail_weight: float = MISSING


@dataclass
class TopKSAE(SparseAutoencoder):
    probe_inverse_strengths: list[float] = MISSING
    probe_steps: int = MISSING


@dataclass
class ICA(ConceptMethod):
    max_iterations: int = MISSING


@dataclass
class ConceptSHAP(ConceptMethod):
    threshold: float = MISSING
    decoder_width: int = MISSING
    near_weight: float = MISSING
    far_weight: float = MISSING
    steps: int | None = MISSING
    epochs: float | None = MISSING
    batch_size: int = MISSING
    lr: float = MISSING


@dataclass
class HIConcept(ConceptSHAP):
    threshold: float | None = MISSING  # type: ignore[assignment]
    mask_probability: float = MISSING
    autoencoding_weight: float = MISSING
    causal_weight: float = MISSING


def register(*families: dict[str, dict[str, type]]) -> None:
    store = ConfigStore.instance()
    store.store(name="glassbench_schema", node=Config)
    groups: dict[str, dict[str, type]] = {
        "model": {"classifier": ClassifierModel},
        "dataset": {"texts": TextDataset, "topics": TopicsDataset, "custom": CustomDataset},
        "method": {
            "concepts": ConceptMethod,
            "classifsae": ClassifSAE,
            "topk_sae": TopKSAE,
            "ica": ICA,
            "conceptshap": ConceptSHAP,
            "hi_concept": HIConcept,
        },
    }
    for group, nodes in (item for family in (groups, *families) for item in family.items()):
        for name, node in nodes.items():
            store.store(group=f"schema/{group}", name=name, node=node, package=group)

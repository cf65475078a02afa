"""The types of the settings of translation."""

from dataclasses import dataclass, field

from omegaconf import MISSING

from benchmark.conf.schema import AnyMethod, Choice
from benchmark.tasks.translation.corpus import CorpusSettings
from benchmark.tasks.translation.settings import Schedule, Shape, StudentShape, TeacherSettings, TinySettings


@dataclass
class ReadyTeacher(TeacherSettings, Choice):
    task: str = "translation"
    _target_: str = "benchmark.tasks.translation.task.ReadyTeacherTask"
    default_scale: str = "small"


@dataclass
class TinyTeacher(TinySettings, Choice):
    task: str = "translation"
    _target_: str = "benchmark.tasks.translation.task.TinyTeacherTask"
    default_scale: str = "small"


@dataclass
class ParallelDataset(CorpusSettings, Choice):
    task: str = "translation"
    _target_: str = "benchmark.tasks.translation.corpus.ParallelCorpus"


@dataclass
class Network:
    network: Shape = field(default_factory=Shape)
    training: Schedule = field(default_factory=Schedule)


@dataclass
class TeacherMaps:
    """The settings that only the teacher's own maps have."""

    nodes: int = MISSING
    draws: int = MISSING
    shuffles: str = MISSING


@dataclass
class DrawnMaps(AnyMethod):
    """A student whose maps need no teacher."""

    maps: str = MISSING
    scaler: str = MISSING
    protocol: str = MISSING
    train_on: str = MISSING
    operator: str = MISSING
    site: str = MISSING
    heads: str = MISSING
    beams: int = MISSING
    length_factor: float | None = MISSING
    map_weight: float = MISSING
    student: StudentShape = field(default_factory=StudentShape)
    training: Schedule = field(default_factory=Schedule)
    attributor: Network = field(default_factory=Network)


@dataclass
class Distill(TeacherMaps, DrawnMaps):
    pass


@dataclass
class Attributor(Network, TeacherMaps, AnyMethod):
    maps: str = MISSING
    see_current_token: bool = MISSING


NODES: dict[str, dict[str, type]] = {
    "model": {"teacher": ReadyTeacher, "tiny_teacher": TinyTeacher},
    "dataset": {"parallel": ParallelDataset},
    "method": {"drawn_maps": DrawnMaps, "distill": Distill, "attributor": Attributor},
}

"""The settings of the student and the Attributor. `MapSettings` checks those of the maps, which the task reads too."""

from dataclasses import dataclass, field

from benchmark.errors import require, require_choice, require_non_negative, require_positive
from benchmark.methods.settings import MethodSettings, method_settings
from benchmark.tasks.translation.settings import MapSettings, Shape, StudentShape, TranslationTraining

HEADS = {"all": 1, "even": 2}


@method_settings("maps")
class MapChoiceSettings(MethodSettings):
    """The choice of maps."""

    maps: str = MapSettings.maps
    """The teacher's attribution method, or a control."""


@method_settings("teacher_maps")
class TeacherMapsSettings(MethodSettings):
    """The settings that only the teacher's own maps have."""

    nodes: int = MapSettings.nodes
    """Gauss-Legendre nodes of `integrated_gradients`."""
    draws: int = MapSettings.draws
    """Uniform draws of `gradient_shap`."""
    shuffles: str = MapSettings.shuffles
    """The map whose rows `maps=shuffled` reorders."""


@dataclass
class Network:
    """The Attributor's size and training."""

    network: Shape = field(default_factory=Shape)
    training: TranslationTraining = field(default_factory=TranslationTraining)


@method_settings("attributor")
class AttributorSettings(MapChoiceSettings, Network, TeacherMapsSettings):
    """The settings of `Attributor`."""

    see_current_token: bool = False
    """Let a row see the token that it explains, which a student that is decoding does not have."""


@method_settings("student")
class StudentSettings(MethodSettings):
    """How maps reach a student, and how it decodes."""

    scaler: str = MapSettings.scaler
    """What is done to each row: `minmax`, `sum`, `one_hot` or `none`. Raw gradient rows differ by orders of magnitude.
    """
    protocol: str = "teacher_maps"
    """Where the maps of a test come from. Or `train_only`, `attributor`, `oracle` or `oracle_teacher`."""
    train_on: str = MapSettings.train_on
    """The targets in training: `gold` or `teacher`."""
    operator: str = "add"
    """How a map M meets the attention logits Z: `add`, `multiply`, `average` or `replace`. Rows that M lacks are zeros.
    """
    site: str = "cross"
    """The attention that takes the maps. At `encoder`, target row t meets source query t, which gives away the word
    order.
    """
    heads: str = "all"
    """Or `even`, for heads 0, 2, 4 and so on."""
    beams: int = 1
    """The student's beams."""
    length_factor: float | None = 1.5
    """Decoding ends at this times the source's tokens, plus 5. None: at `dataset.max_tokens`."""
    map_weight: float = 1.0
    """Of the attention's divergence from the map, under `train_only`."""

    def check(self) -> None:
        require_choice("method.operator", self.operator, ("add", "multiply", "average", "replace"))
        require_choice("method.site", self.site, ("cross", "encoder"))
        require_choice("method.heads", self.heads, HEADS)
        require_positive("method", beams=self.beams, length_factor=self.length_factor)
        require_non_negative("method", map_weight=self.map_weight)
        require(
            self.protocol != "attributor" or self.site == "cross",
            "method.protocol=attributor needs method.site=cross: the encoder runs before there is any prefix.",
        )


@method_settings("drawn_maps")
class DrawnMapsSettings(StudentSettings, MapChoiceSettings):
    """A student whose maps need no teacher."""

    student: StudentShape = field(default_factory=StudentShape)
    training: TranslationTraining = field(default_factory=TranslationTraining)
    attributor: Network = field(default_factory=Network)
    """For `protocol=attributor`."""


@method_settings("distill")
class DistillSettings(TeacherMapsSettings, DrawnMapsSettings):
    """A student with a teacher's maps."""

"""A sample of format 1, stored by the release that added translation. Its files are never rewritten."""

import shutil

import numpy as np
import pytest
import torch

from benchmark.kinds.predicted_maps.explained import compare_maps
from benchmark.methods.distillation.attributor import Attributor
from benchmark.methods.distillation.distill import Distill, Sources
from benchmark.report.page import write_page
from benchmark.results.folders import find_results
from benchmark.storage.cache import Cache
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.translation import scaling
from benchmark.tasks.translation.attribution import attention
from benchmark.tasks.translation.codec import Codec, Pairs
from benchmark.tasks.translation.teachers import Teacher
from tests.results.test_format import STORED


def test_stored_cells_open_whole_and_their_models_do_as_they_did(tmp_path):
    attributor, student = find_results(shutil.copytree(STORED / "translations", tmp_path / "outputs"))
    for result in (attributor, student):
        assert result.is_whole and result.controls and len(result.resamples) == 20
        write_page(result)
    checkpoint = Checkpoint.find(str(student.subject_path), None, Cache(tmp_path), "model.path")
    teacher, codec, rows = (
        Teacher.load(checkpoint, torch.device("cpu")),
        Codec.load(checkpoint, ("en", "de")),
        student.examples,
    )

    def maps(pairs):
        return [attention(teacher, teacher.forced(pairs.select([row]), []))[0].numpy() for row in range(len(pairs))]

    gold = codec.encode(rows["source"], rows["reference"])
    own = Pairs(gold.sources, teacher.translate(gold.sources, codec, 24))
    assert codec.decode(own.targets) == list(rows["teacher_translation"])
    given = Sources(own.sources, [scaling.scale(raw, "minmax") for raw in maps(own)])
    assert codec.decode(Distill.load(student.method_path).translate(given)) == list(rows["hypothesis"])
    predicted = Attributor.load(attributor.method_path).explain(gold).maps
    divergences = [figures["kl"] for figures in map(compare_maps, maps(gold), predicted)]
    assert np.array(divergences) == pytest.approx(attributor.examples["kl"].to_numpy(), abs=1e-5)

"""Against a stand-in for the hub on this machine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import datasets
import pytest
from huggingface_hub import constants

from benchmark.errors import UnavailableError
from benchmark.results.folders import find_results
from benchmark.runtime.device import Runtime
from benchmark.storage import hub
from benchmark.storage.cache import Cache
from benchmark.storage.hub import Checkpoint
from benchmark.tasks.datasets.built_in import LabelledTexts
from benchmark.tasks.datasets.custom import CustomTexts
from benchmark.tasks.translation.corpus import ParallelCorpus
from tests import tiny

COMMIT = "a" * 40
LLAMA = {
    "model_type": "llama",
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 14336,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
}


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        is_file = "/resolve/" in self.path  # the client also asks for things of its own
        self.server.requests += [self.path] * is_file
        status, code = self.server.answer(self.path) if is_file else (404, "")
        body = json.dumps(LLAMA).encode()
        self.send_response(status)
        for header in {
            "X-Error-Code": code,
            "X-Repo-Commit": COMMIT,
            "ETag": '"1"',
            "Content-Length": len(body),
        }.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer = [], lambda path: (200, "")
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server
        server.shutdown()


@pytest.fixture
def llama8b(cli, bench, monkeypatch):
    """Run the command, and fail if it gets as far as reading data."""
    monkeypatch.setattr(LabelledTexts, "load", lambda *_: pytest.fail("data was read"))
    own = [setting for setting in bench.defaults if setting.startswith(("output_dir", "cache_dir", "evaluator"))]
    return lambda *more: cli(*more, "+method=classifsae", "+model=llama8b", *own)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((403, "GatedRepo"), "is gated. Accept its terms at https://huggingface.co/meta-llama/Llama-3.1-8B-Instruct"),
        ((401, "RepoNotFound"), "or it is private"),
        ((403, ""), "unreachable: the hub answered HTTP 403"),
        ((503, ""), "unreachable: the hub answered HTTP 503. Try again later."),
    ],
)
def test_llama8b_says_why_its_weights_cannot_be_had(server, llama8b, monkeypatch, answer, message):
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
    server.answer = lambda path: answer
    code, printed = llama8b()
    assert code == 1
    assert message in printed
    assert "model.path=<folder>" in printed
    assert "Traceback" not in printed
    assert (len(server.requests) > 2) == (answer[0] == 503)


def test_gated_weights_are_noticed_when_the_config_is_already_here(server, llama8b):
    server.answer = lambda path: (403, "GatedRepo") if "safetensors" in path else (200, "")
    code, printed = llama8b()
    assert (code, "is gated" in printed) == (1, True)


def test_llama8b_says_when_memory_cannot_suffice(server, llama8b, monkeypatch):
    monkeypatch.setattr("benchmark.runtime.device.Runtime.device_memory", lambda self: 12 * 2**30)
    code, printed = llama8b()
    assert code == 1
    assert "Not enough memory" in printed
    assert "has 12.0 GB" in printed


def test_plan_sizes_llama8b_without_reaching_it(server, llama8b):
    server.answer = lambda path: (403, "GatedRepo")
    code, printed = llama8b("plan")
    row = next(line for line in printed.splitlines() if line.startswith("classifsae llama8b ag_news")).split()
    assert (code, row[3]) == (0, "blocked")
    assert 14.9 < float(row[5]) < 17
    assert "is gated" in printed


def test_plan_asks_for_a_file_once_and_the_next_command_asks_again(server, llama8b):
    server.answer = lambda path: (403, "GatedRepo")
    assert "Cells: 3 (3 blocked)" in llama8b("plan", "-m", "seed=0,1,2")[1]
    assert len(server.requests) == len(set(server.requests)) > 0
    server.answer = lambda path: (200, "")
    assert "is gated" not in llama8b("plan")[1]


def test_a_hub_that_never_answers_is_given_up(server, monkeypatch, tmp_path):
    release = threading.Event()
    server.answer = lambda path: (release.wait(20), (200, ""))[1]
    monkeypatch.setattr(hub, "TIMEOUT_SECONDS", 0.2)
    with pytest.raises(UnavailableError, match=r"unreachable .*Timeout"):
        Checkpoint.find("some/model", None, Cache(tmp_path), "model.path")
    release.set()
    assert len(server.requests) == 1


def test_a_model_is_pinned_to_its_commit_and_found_again_with_no_request(server, tmp_path):
    first = Checkpoint.find("some/model", None, Cache(tmp_path), "model.path")
    server.requests.clear()
    assert Checkpoint.find("some/model", None, Cache(tmp_path), "model.path") == first
    assert (first.commit, first.config, server.requests) == (COMMIT, LLAMA, [])


def test_data_that_cannot_be_had_names_data_dir_and_nothing_takes_its_place(server, bench, cli, tmp_path):
    server.answer = lambda path: (403, "")
    code, printed = cli(*bench.defaults, "dataset=ag_news", f"data_dir={tmp_path}")
    assert code == 1
    assert f"there is no folder {tmp_path / 'ag_news'}" in printed
    assert "set data_dir" in printed
    assert [result.status for result in find_results(bench.output_dir)] == ["failed"]


def test_hub_data_is_loaded_at_its_pinned_commit(server, bench, monkeypatch):
    calls = []

    def load_dataset(hub_id, config, split, revision):
        calls.append((hub_id, config, split, revision))
        return datasets.Dataset.from_dict({"text": [*f"{split} " + tiny.topics()["text"]], "label": [0, 1] * 50})

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    result = bench.run("dataset=tweet_eval_offensive", "dataset.train_size=null", "dataset.test_size=null")
    assert calls == [("cardiffnlp/tweet_eval", "offensive", split, COMMIT) for split in ("train", "test", "validation")]
    assert result.provenance["data_origin"] == "hub: cardiffnlp/tweet_eval"
    assert result.provenance["rows"] == {"train": 100, "test": 200}


@pytest.mark.parametrize("failure", [OSError, ValueError, RuntimeError])
@pytest.mark.parametrize(
    ("read", "cure"),
    [
        (lambda own: LabelledTexts("news", own, hub_id="some/data", class_names=["a", "b"]).load("test"), "data_dir"),
        (lambda own: CustomTexts("custom", own, path="some/data").load("test"), "dataset.path"),
        (lambda own: ParallelCorpus("pairs", own, hub_id="some/data").splits, "data_dir"),
    ],
    ids=["labelled", "custom", "parallel"],
)
def test_hub_data_that_does_not_load_names_cause_and_cure(server, monkeypatch, tmp_path, failure, read, cure):
    def refuse(*_, **__):
        raise failure("Dataset scripts are no longer supported")

    monkeypatch.setattr(datasets, "load_dataset", refuse)
    monkeypatch.setattr(datasets, "load_dataset_builder", refuse)
    with pytest.raises(UnavailableError, match="no longer supported") as caught:
        read(Runtime(Cache(tmp_path)))
    assert cure in str(caught.value)


@pytest.mark.parametrize(("name", "message"), [("missing", "there is no folder"), (".", "has no config.json")])
def test_a_wrong_folder_is_named(tmp_path, name, message):
    with pytest.raises(UnavailableError, match=message):
        Checkpoint.find(str(tmp_path / name), None, Cache(tmp_path), "model.path")


def test_a_checkpoint_with_a_shard_missing_is_refused(checkpoint, tmp_path):
    tiny.classifier(checkpoint("bert")).backbone.model.save_pretrained(tmp_path, max_shard_size="50KB")
    found = Checkpoint.find(str(tmp_path), None, Cache(tmp_path), "model.path")
    found.require_weights("model.path")
    next(tmp_path.glob("model-00002-*")).unlink()
    with pytest.raises(UnavailableError, match="no whole set of weights"):
        found.require_weights("model.path")


def test_a_sentence_encoders_modules_are_part_of_its_fingerprint_and_old_checkpoints_are_not(tmp_path):
    seen = [hub.folder_fingerprint(tmp_path)]
    for name in ("checkpoint-500", "1_Pooling"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text("{}")
        seen.append(hub.folder_fingerprint(tmp_path))
    assert seen[0] == seen[1] != seen[2]

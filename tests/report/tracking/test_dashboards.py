"""W&B does not check the names in a workspace, so these tests hold them against runs that were really logged."""

import re
import sys

import pytest

from benchmark.evaluator.catalogue import catalogues
from benchmark.kinds.token_scores import shortcuts
from benchmark.report.tracking.run import log_result
from benchmark.results.folders import find_results
from tests import fabricated, hatexplain
from tests.kinds.token_sets.test_cells import films
from tests.report import offline
from tests.results.test_format import STORED

dashboards = pytest.importorskip(
    "benchmark.report.tracking.dashboards", exc_type=ImportError, reason="needs .[dashboard]"
)
CURVES = {"fit/step", "fit/loss", "subject/step", "subject/loss"}


def keys_used(workspace):
    """Return the logged keys and the config keys that a workspace names, from the form in which it is sent."""
    sent, logged = type(workspace)._from_model(workspace._to_model()), set()
    for panel in (panel for section in sent.sections for panel in section.panels):
        named = [getattr(panel, part, None) or [] for part in ("metrics", "x", "y", "table_name", "media_keys")]
        own = {getattr(key, "name", key) for part in named for key in (part if isinstance(part, list) else [part])}
        assert own, panel
        logged |= own
    chosen, value = re.fullmatch(
        r"""Config\(['"](\w+)['"]\) ==? ['"](\w+)['"]""", sent.runset_settings.filters
    ).groups()
    return logged, {chosen, *(key.name for key in sent.runset_settings.groupby)}, value


def keys_logged(run):
    return {key.partition(".")[0] for point in (run.summary, *run.history) for key in point}


def logged(results, folder):
    for result in results:
        log_result(result, folder, "offline", "glassbench", None, None, examples=3, own_texts=True)
    runs = list(offline.runs(folder))
    assert len(runs) == len(results)
    return runs


def unlogged_keys(results, folder):
    """Log results of one family offline, and return the keys of its dashboard that none of the runs has."""
    runs = logged(results, folder)
    (family,) = {run.config["family"] for run in runs}
    ((figures, settings, _),) = (own for own in map(keys_used, dashboards.workspaces("", "")) if own[2] == family)
    assert figures >= {name for name, definition in catalogues()[family].items() if definition.headline} | CURVES
    unset = {key for key in settings if not all(run.config.get(key) for run in runs)}
    return unset | figures.difference(*map(keys_logged, runs))


def test_the_runs_of_concepts_have_every_key_of_their_dashboard(full_result, tmp_path):
    assert unlogged_keys([full_result], tmp_path) == {"explained_variance"}  # which only a pretrained SAE has


@pytest.mark.warm
@pytest.mark.pages
def test_the_runs_of_token_scores_have_every_key_of_their_dashboard(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(shortcuts, "checks", lambda *_: [])  # a tiny model learns no shortcut
    more = [["dataset.shortcut=single"], hatexplain.write(tmp_path / "data")]  # for what the samples leave undefined
    cells = [bench.run("method=saliency", "method.extras=[]", *settings) for settings in more]
    # These are of next tokens, of one score, and of an extra.
    others = {f"{form}_{name}" for form in ("score", "normalized") for name in ("comprehensiveness", "sufficiency")}
    others |= {"mrr", "probes_needed", "dot_product"}
    assert unlogged_keys([*find_results(STORED / "token_scores"), *cells], tmp_path) == others


@pytest.mark.warm
@pytest.mark.pages
def test_the_runs_of_token_sets_have_every_key_of_their_dashboard_but_a_fits(bench, tmp_path):
    cell = bench.run(*films(bench, tmp_path), "method=exhaustive_search")
    unlogged = unlogged_keys([*find_results(STORED / "token_sets"), cell], tmp_path)
    assert unlogged == {"fit/step", "fit/loss"}  # a search learns nothing, unless its ranking does


def test_a_new_kind_gets_a_dashboard_and_its_labels_and_protocol_reach_wandb(tmp_path, monkeypatch):
    monkeypatch.setitem(catalogues(), "made_up", fabricated.CATALOGUE)
    monkeypatch.setitem(catalogues(), "empty", {})
    (run,) = logged([fabricated.store(tmp_path, "made_up", 10, "maps=saliency", controls=["none"])], tmp_path)
    *_, workspace = dashboards.workspaces("", "glassbench")
    figures, _, family = keys_used(workspace)
    assert (family, figures - keys_logged(run)) == ("made_up", {"plots"})
    assert [panel.title for panel in workspace.sections[0].panels] == ["Score ↑", "Score, oracle τ@3* ↑", "Loss ↓"]
    assert (run.config["setting"], run.config["label"]) == (fabricated.SETTING, "distill (maps=saliency)")
    table = run.table("tables/metrics").query("metric == 'peeking'")
    assert table[["method", "label", "setting"]].to_numpy().tolist() == [
        [name, "Score, oracle τ@3", fabricated.SETTING] for name in ("distill (maps=saliency)", "none")
    ]
    assert (table["value"].iloc[0], run.summary["cost/method/seconds"]) == (run.summary["peeking"], 2)


def test_a_dry_run_names_the_workspaces_and_saves_none(cli, monkeypatch):
    monkeypatch.setattr(dashboards.views.Workspace, "save", lambda _: pytest.fail("saved"))
    code, printed = cli("dashboard", "--dry-run", "wandb.project=mine")
    assert (code, "glassbench: Token scores, in the project mine" in printed) == (0, True)


def test_saving_needs_a_login_and_then_sends_each_workspace(cli, monkeypatch):
    """With W&B's login and its one request replaced."""
    saved = []
    monkeypatch.setattr("wandb.setup", lambda settings: None)
    monkeypatch.setattr(dashboards.views.Workspace, "save", lambda own: saved.append(own) or own)
    monkeypatch.setattr(dashboards.views.Workspace, "url", "its address")
    for logged_in, code, message in [(False, 1, "run `wandb login`"), (True, 0, "Concepts: its address")]:
        monkeypatch.setattr("wandb.login", lambda prompt, answer=logged_in: answer)
        exit_code, printed = cli("dashboard", "wandb.entity=lab")
        assert (exit_code, message in printed, bool(saved)) == (code, True, logged_in)
    assert [(own.entity, own.name) for own in saved] == [("lab", own.name) for own in dashboards.workspaces("", "")]


def test_without_the_extra_the_message_names_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb_workspaces", None)
    assert 'pip install ".[dashboard]"' in cli("dashboard", "--dry-run")[1]

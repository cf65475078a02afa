"""Facts about a result, in the same terms for every table, file and W&B run: its kind, time and protocol."""

from benchmark.evaluator.kind import Kind, kinds
from benchmark.results.legacy import infer_family, infer_uses_seed
from benchmark.results.record import METHOD, Result
from benchmark.storage.files import digest

METHOD_STAGES = ("maps", "fit", "explain")  # the other stages serve every method, or the scoring
UNFITTED_CONTROLS = ("pca", "class_level", "class_split", "hyperparameters")  # no seed changes what these learn


def kind_of(result: Result) -> str:
    """Return the name of the registered kind that scored a result. `result.kind` is the method's own name for it."""
    return result.provenance.get("family") or infer_family(result.kind)


def rules_of(result: Result) -> Kind:
    """Return the kind by whose rules a result is judged. If its package is not imported, the record has them."""
    name = kind_of(result)
    return kinds().get(name) or Kind(name, **result.provenance.get("rules", {}))


def kind_title(kind: str) -> str:
    """Return a kind's name as a heading: `token_scores` is `Token scores`."""
    return kind.replace("_", " ").capitalize()


def table_key(result: Result) -> str:
    """Return a digest of the model, the examples and the protocol. Results share a table only if they share this."""
    # The weights as well as their recipe: tuning again on other hardware gives another classifier.
    facts = [result.provenance.get(key) for key in ("subject", "subject_recipe", "setting")]
    return digest([kind_of(result), result.model, result.dataset, result.scale, result.comparable, facts])


def method_seconds(result: Result) -> float | None:
    """Return the wall time of fitting and explaining, or None if the explanations were computed elsewhere.

    In translation, the teacher's maps are part of that time.
    """
    if "explain" in result.cost and result.cost["explain"].details.get("precomputed"):
        return None
    stages = [result.cost[stage].seconds for stage in METHOD_STAGES if stage in result.cost]
    return sum(stages) if stages else None


def is_seeded(result: Result) -> bool:
    """Return whether a result could come out otherwise under another seed, as its method has said."""
    if "own_subject" in result.provenance:
        return True
    if "uses_seed" in result.provenance:
        return result.provenance["uses_seed"]
    return infer_uses_seed(result.config.get("method", {}))


def fits_once(result: Result, control: str | None = None) -> bool:
    """Return whether a result's method, or one of its controls, is fitted once in a way that depends on the seed.

    All texts then share the luck of that fit, so only more seeds show it. Sampling that is fresh for each text shows in
    the spread between texts.
    """
    if "own_subject" in result.provenance:
        return True
    fits = rules_of(result).fits
    if control:
        has_fit = control in result.provenance.get("fitted_controls", ()) if fits is None else fits
        return has_fit and control not in UNFITTED_CONTROLS
    if fits is None:  # a method that learns nothing stores only its settings
        files = result.provenance.get("files") or [f"{METHOD}/{file.name}" for file in result.method_path.glob("*")]
        fits = sum(name.startswith(f"{METHOD}/") for name in files) > 1
    return fits and is_seeded(result)


def describe_setting(result: Result) -> str:
    """Return a phrase on a result's examples and how they were scored, such as `100 test texts, 8 explained`.

    A task may state the phrase itself, as `provenance.setting`.
    """
    if "setting" in result.provenance:
        return str(result.provenance["setting"])
    try:
        return _describe_texts(result)
    except (KeyError, TypeError, AttributeError):  # it has not finished, or is of a task that says nothing
        return ""


def _describe_texts(result: Result) -> str:
    facts = result.provenance
    split = result.config["dataset"]["evaluate_on"].removesuffix("_file")
    texts = f"{facts['rows']['test']:,} {split} texts"
    shortened = facts["rows_shortened"]["test"]
    parts = [f"{texts} ({shortened:,} shortened)" if shortened else texts]
    if dropped := sum(facts["rows_dropped"].values()):
        parts.append(f"{dropped:,} empty or unlabelled rows dropped")
    if copies := facts.get("rows_copies", {}).get("test"):
        parts.append(f"{copies:,} repeated rows not counted")
    if shared := sum(facts.get("rows_shared", {}).values()):
        parts.append(f"{shared:,} texts that two splits shared kept on one side")
    if skipped := sum(facts.get("rows_skipped", {}).values()):
        parts.append(f"{skipped:,} more skipped")
    if label := result.config["dataset"].get("explain_label"):
        parts.append(f"the label {label}")
    if "label_probability" in facts:
        parts.append(f"the label words hold {facts['label_probability']:.0%} of the probability")
    if shortcut := result.config["dataset"].get("shortcut"):
        parts.append("planted flaws" if shortcut == "flaws" else f"a planted shortcut ({shortcut})")
    if "layer" in facts:
        parts.append(f"layer {facts['layer']}, {result.config['model']['tail']} tail")
    if "explained" in facts:
        parts.append(f"{facts['explained']:,} explained")
    if queries := result.config["method"].get("max_queries"):
        parts.append(f"at most {queries:,} queries for each")
    if "replacement_token" in facts:
        token = facts["replacement_token"]
        parts.append("removed tokens are deleted" if token == "(deleted)" else f"removed tokens become {token}")
    if facts.get("unit") == "words":
        parts.append("whole words are removed")
    return ", ".join(parts)

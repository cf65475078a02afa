"""What a result is about, in the same terms for every table, file and W&B run."""

from benchmark.evaluator.catalogue import catalogues
from benchmark.evaluator.kind import DEFAULT
from benchmark.results.record import Result
from benchmark.storage.files import digest

METHOD_STAGES = ("maps", "fit", "explain")  # the other stages serve every method, or the scoring


def family(result: Result) -> str:
    """Return the kind whose catalogue scored it. A concept method may give its kind any name."""
    return result.provenance.get("family") or (result.kind if result.kind in catalogues() else DEFAULT)


def family_title(kind: str) -> str:
    return kind.replace("_", " ").capitalize()


def table_key(result: Result) -> str:
    """Results are pooled and tested against each other only if they agree on this."""
    # The weights as well as their recipe: tuning again on other hardware gives another classifier.
    facts = [result.provenance.get(key) for key in ("subject", "subject_recipe", "setting")]
    return digest([family(result), result.model, result.dataset, result.scale, result.comparable, facts])


def method_seconds(result: Result) -> float | None:
    """Return the wall time of fitting and explaining. In translation, the teacher's maps are part of that."""
    if "explain" in result.cost and result.cost["explain"].details.get("precomputed"):
        return None
    stages = [result.cost[stage].seconds for stage in METHOD_STAGES if stage in result.cost]
    return sum(stages) if stages else None


def setting(result: Result) -> str:
    """Describe the examples that a result is about, and how they were scored. A task may do so itself."""
    if "setting" in result.provenance:
        return str(result.provenance["setting"])
    try:
        return _classified_texts(result)
    except (KeyError, TypeError, AttributeError):  # it has not finished, or is of a task that says nothing
        return ""


def _classified_texts(result: Result) -> str:
    facts = result.provenance
    split = result.config["dataset"]["evaluate_on"].removesuffix("_file")
    shortened = f" ({count:,} shortened)" if (count := facts["rows_shortened"]["test"]) else ""
    dropped = f", {count:,} empty or unlabelled rows dropped" if (count := sum(facts["rows_dropped"].values())) else ""
    parts = [f"{facts['rows']['test']:,} {split} texts{shortened}{dropped}"]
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
        parts.append(f"a planted shortcut ({shortcut})")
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

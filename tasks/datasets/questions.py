"""Read a user's table of contexts and questions, with any responses, gold answers and evidence."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.errors import require
from benchmark.models.sentences import SplitText
from benchmark.storage.files import digest
from benchmark.tasks.files.literals import parse_literal
from benchmark.tasks.files.reader import read_table
from benchmark.tasks.files.table import Table, as_text, fold, whole_characters


@dataclass
class QuestionColumns:
    """The `dataset.*` settings that say how a file of contexts and questions is read."""

    context: str = "context"
    """The column of contexts. A text is split into sentences, and a list of texts is taken as the sources."""
    question: str = "question"
    """The column of questions."""
    response: str | None = None
    """The column of the texts to explain. None looks for `response`; without one, the model writes them."""
    answer: str | None = None
    """The column of gold answers, one or a list for each row. None looks for `answer`."""
    evidence: str | None = None
    """The column of gold evidence: 0 or 1 for each source, or any form of a rationale. None looks for `evidence`."""
    document: str | None = None
    """The column that names each row's document. None looks for `document`; without one, each context is one."""
    language: str = "en"
    """The code of the language by whose rules texts are split into sentences."""
    encoding: str | None = None
    """The file's encoding, if it is not Unicode: `cp1252`, `cp1251`, `shift_jis`."""
    sheet: str | None = None
    """The sheet of a workbook that has several tables."""


class Question(NamedTuple):
    """One row: a question about a context, with what is known of its answer."""

    name: str
    document: str
    context: SplitText
    question: str
    response: str | None
    """None if the model is to write it."""
    answers: list[str]
    evidence: list[int] | None
    """1 for each source that holds the answer, and else 0."""

    def record(self) -> dict[str, Any]:
        """Return it as a row of a result's examples."""
        context = self.context
        return {
            "example_id": self.name,
            "document": self.document,
            "context": context.text,
            "sources": context.parts,
            "source_spans": context.spans,
            "question": self.question,
            "response": self.response,
            "answer": self.answers,
            "evidence": self.evidence,
        }


def read_questions(file: Path, settings: QuestionColumns, split: str) -> list[Question]:
    """Return every row of a file, also those that cannot be explained. Their names start with `split`."""
    optional = {key: getattr(settings, key) for key in ("response", "answer", "evidence", "document")}
    names = [settings.context, settings.question, *(name or key for key, name in optional.items())]
    table = read_table(file, names, encoding=settings.encoding, sheet=settings.sheet)
    response, evidence, document = (
        table.optional(optional[key], f"dataset.{key}", usual=key) for key in ("response", "evidence", "document")
    )
    cells = texts_or_lists(table, table.require(settings.context, "dataset.context"))
    questions = table.texts(table.require(settings.question, "dataset.question"))
    contexts = [
        SplitText.of_parts(cell) if isinstance(cell, list) else SplitText.of_sentences(cell, settings.language)
        for cell in cells
    ]
    nothing = [None] * len(contexts)
    responses: Any = nothing
    if response:  # the model writes a missing one; an empty one, which only an exact format can hold, is a fault
        written = zip(table.nested(response), table.as_written(response), strict=True)
        responses = [
            text if text.strip() or (table.is_exact and isinstance(cell, str)) else None for cell, text in written
        ]
    answers = _read_answers(table, settings.answer)
    named = zip(table.column(document) if document else nothing, contexts, strict=True)
    documents = [name or digest(context.text.split()) for name, context in named]
    gold = _read_evidence(table, evidence, contexts) if evidence else nothing
    rows = zip(documents, contexts, questions, responses, answers, gold, strict=True)
    return [Question(f"{split}-{row}", *fields) for row, fields in enumerate(rows)]


def texts_or_lists(table: Table, column: str, *, are_numbers_texts: bool = False) -> list[Any]:
    """Return each cell as a text, or as a list of texts if it is one or, as in a CSV file, spells one."""
    cells = table.nested(column)
    plain = replace(table, values=lambda _: (None if isinstance(cell, list) else cell for cell in cells))
    found: list[Any] = []
    for row, (cell, text) in enumerate(zip(cells, plain.texts(column), strict=True)):
        items = as_list(cell)
        kinds = (str, int, float) if are_numbers_texts else str
        if not all(isinstance(item, kinds) for item in items or ()):
            require(
                isinstance(cell, str),
                f"{table.place(row)}: '{column}' holds a list with other things than texts. Give each as one string.",
            )
            items = None
        found.append(text if items is None else [whole_characters(str(item)) for item in items])
    return found


def as_list(cell: Any) -> list[Any] | None:
    """Return the list that a cell is or spells, or None."""
    if isinstance(cell, str) and cell.strip().startswith("[") and cell.strip().endswith("]"):
        with suppress(ValueError):
            cell = parse_literal(cell.strip())
    return cell if isinstance(cell, list) else None


def _read_answers(table: Table, chosen: str | None) -> list[list[str]]:
    """Return each row's gold answers. Of an object, as in SQuAD, those are its `text`."""
    is_present = chosen or any(fold(name.partition(".")[0]) == "answer" for name in table.names)
    if chosen == "none" or not is_present:
        return [[] for _ in table.places]
    column = table.require_nested(chosen or "answer", "dataset.answer")

    def texts_of(row: int, cell: Any) -> Any:
        if isinstance(cell, str) and cell.lstrip("[ ").startswith("{"):  # as in a CSV file
            with suppress(ValueError):
                cell = parse_literal(cell.strip()) if "text" in cell else cell
        if isinstance(cell, dict):
            require("text" in cell, f"{table.place(row)}: '{column}' holds an object with no field 'text'.")
            return cell["text"]
        return [texts_of(row, item) for item in cell] if isinstance(cell, list) else cell

    cells = [texts_of(row, cell) for row, cell in enumerate(table.nested(column))]
    found = texts_or_lists(replace(table, names=[column], values=lambda _: cells), column, are_numbers_texts=True)
    return [list(filter(None, map(as_text, cell if isinstance(cell, list) else [cell]))) for cell in found]


def _read_evidence(table: Table, column: str, contexts: list[SplitText]) -> list[list[int] | None]:
    """Return each row's gold sources: those with a 1, or those that a rationale overlaps."""
    from benchmark.tasks.datasets.rationales import BITS, read_rationales

    gold: dict[int, list[int]] = {}
    cells = table.nested(column)
    for row, (cell, context) in enumerate(zip(cells, contexts, strict=True)):
        items = as_list(cell) or as_text(cell).replace(",", " ").replace(";", " ").split()
        bits = [BITS.get(as_text(item).lower()) for item in items]
        if len(context) < 2:
            gold[row] = []
        elif bits and None not in bits and len(bits) == len(context):
            gold[row] = list(map(int, map(bool, bits)))
        else:
            require(
                not bits or None in bits or len(bits) == len(context.text.split()),
                f"{table.place(row)}: '{column}' has {len(bits)} values, and the context {len(context)} sources. "
                "Give the context as a list of its sources, or the evidence as quotes from it.",
            )
    columns = [cells, [context.text for context in contexts]]
    joined = replace(table, names=[column, ""], values=columns.__getitem__, is_exact=True)
    others = [row for row in range(len(contexts)) if row not in gold]
    for row, words in zip(others, read_rationales(joined, column, [""], others), strict=True):
        spans = contexts[row].spans
        gold[row] = [int(any(first < end and last > start for first, last in words)) for start, end in spans]
    return [gold[row] if any(gold[row]) else None for row in range(len(contexts))]

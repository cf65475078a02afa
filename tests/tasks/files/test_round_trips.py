"""Seeded tables of rationales, scores and translations, saved in many ways, read back as they were meant."""

import csv
import gzip
import json
import random

import numpy as np
import pandas as pd
import pytest

from benchmark.methods.attribution.from_file import read_scores
from benchmark.tasks.datasets.rationales import read_rationales
from benchmark.tasks.files.reader import read_table
from benchmark.tasks.translation.sides import Layout

WORDS = ["storm", "café", "größer", "NA", "007", "1,5", "a;b", 'sa"id', "l'eau", "中文", "x|y", "🙂k", "null"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16"]
SEEDS = range(40)


def sentences(draw):
    return [draw.sample(WORDS, draw.randint(3, 7)) for _ in range(draw.randint(3, 8))]


def save_text(draw, file, text):
    content = text.replace("\n", draw.choice(["\n", "\r\n"])).encode(draw.choice(ENCODINGS))
    file = file.with_name(file.name + draw.choice(["", ".gz"]))
    file.write_bytes(gzip.compress(content) if file.suffix == ".gz" else content)
    return file


def save(draw, frame, folder, formats=("csv", "xlsx", "parquet", "jsonl", "json")):
    """Save with a further column, and with the columns in any order and letter case."""
    frame = frame.assign(id=range(len(frame))).sample(frac=1, axis=1, random_state=draw.randrange(99))
    frame, suffix = frame.rename(columns=draw.choice([str, str.title, str.upper])), draw.choice(formats)
    file = folder / f"rows.{suffix}"
    if suffix == "csv":
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        table = frame.to_csv(sep=draw.choice(",;\t"), quoting=quoting, index=draw.random() < 0.5)
        return save_text(draw, file, draw.choice(["", "My export\n\n"]) + table)
    if suffix.startswith("json"):
        orient = "records" if suffix == "jsonl" else draw.choice(["records", "columns", "split"])
        return save_text(draw, file, frame.to_json(orient=orient, lines=suffix == "jsonl", force_ascii=False))
    frame.to_parquet(file) if suffix == "parquet" else frame.to_excel(file, index=False, startrow=draw.randrange(3))
    return file


def characters(spans):
    return [at for start, end in spans for at in range(start, end)]


@pytest.mark.parametrize("seed", SEEDS)
def test_rationales(tmp_path, seed):
    rows = sentences(draw := random.Random(seed))
    texts, golds = [" ".join(words) for words in rows], [draw.sample(words, 2) for words in rows]
    spans = [
        sorted([at := text.index(word), at + len(word)] for word in gold)
        for text, gold in zip(texts, golds, strict=True)
    ]
    masks = [[int(word in gold) for word in words] for words, gold in zip(rows, golds, strict=True)]
    written = [draw.choice([json.dumps, repr])(cell) for cell in draw.choice([spans, masks, golds])]
    table = read_table(save(draw, pd.DataFrame({"text": texts, "why": written}), tmp_path), ["text", "why"])
    found = read_rationales(table, table.find("why"), [table.find("text")], range(len(rows)))
    assert list(map(characters, found)) == list(map(characters, spans))


@pytest.mark.parametrize("seed", SEEDS)
def test_scores(tmp_path, seed):
    rows = sentences(draw := random.Random(seed))
    scores = {
        " ".join(words): [draw.choice([0.0, -1.0, 1e-7, round(draw.random(), 6)]) for _ in words] for words in rows
    }
    frame = pd.DataFrame({"text": list(scores), "word_scores": list(scores.values())})
    found = read_scores(save(draw, frame, tmp_path, ("parquet", "jsonl", "json")))
    assert list(found) == list(scores)
    np.testing.assert_allclose(
        np.concatenate([row.scores for row in found.values()]), np.concatenate([*scores.values()])
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_translations(tmp_path, seed):
    rows = sentences(draw := random.Random(seed))
    sides = {"en": [" ".join(words) for words in rows], "de": [" ".join(words[::-1]) for words in rows]}
    files = (save(draw, pd.DataFrame(sides), tmp_path),)
    if draw.random() < 0.3:
        ending = draw.choice(["", "\n", "\n\n"])
        files = tuple(save_text(draw, tmp_path / f"a.{side}", "\n".join(sides[side]) + ending) for side in sides)
    assert Layout("en", "de").read(files) == (sides["en"], sides["de"])

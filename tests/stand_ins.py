"""Tiny random models and small files, for all that the manual's examples name."""

import json
import re

import numpy as np
import pandas as pd

from benchmark.tasks.datasets.clinc import SLICES
from tests import answers, hatexplain, movielens, plain_saved_sae, teachers, tiny
from tests.api.test_own_model import classifier
from tests.conftest import COMPOSER

SENTIMENTS = ["negative", "positive"]
# The folder that stands in for a hub id: the first whose pattern the id matches.
MODELS = {
    "t5": "t5-",
    "ckpt": "finetuned-sst-2",
    "decoder": "(?i)gpt|pythia|llama|smollm|qwen|gemma|mistral",
    "encoder": "(?i)bert|minilm",
}


def reviews(split="test"):
    rows = tiny.topics(split)
    return pd.DataFrame(
        {"text": rows["text"], "label": np.array(SENTIMENTS)[rows["label"] % 2], "group": rows["place"]}
    )


def folder_for(hub_id):
    return next(name for name, pattern in MODELS.items() if re.search(pattern, hub_id))


def write_models(home):
    tiny.save(home / "ckpt", *classifier("bert", id2label=dict(enumerate(SENTIMENTS))))
    tiny.save_checkpoint(home / "encoder", "bert")
    chat = tiny.chat_tokenizer()
    chat.add_tokens([f" {name}" for name in SENTIMENTS])
    tiny.save(tiny.save_checkpoint(home / "decoder", "llama", vocab_size=len(chat)), chat)
    teachers.save_teacher(home / "t5", "t5")


def write_own_files(home):
    """Write the files that the examples call the reader's own."""
    reviews().to_csv(home / "reviews.csv", index=False)
    (home / "data").mkdir()
    for split in ("train", "test"):
        reviews(split).to_csv(home / "data" / f"{split}.csv", index=False)
    texts = reviews()["text"]
    answers.write_rows(home / "questions.jsonl", answers.rows(2))
    scores = [{"text": text, "word_scores": list(map(len, text.split()))} for text in texts]
    answers.write_rows(home / "scores.jsonl", scores)
    (home / "sae").symlink_to(plain_saved_sae.rebuilding(home / "saes" / "layers.1"))

    prefixes = [" ".join(text.split()[:6]) for text in texts]
    pairs = {"prefix": prefixes, "target": "rose", "foil": "fell", "evidence": [own.split()[1] for own in prefixes]}
    pd.DataFrame(pairs).to_csv(home / "pairs.csv", index=False)
    (blimp := home / "logit-explanations" / "data" / "blimp_with_targets").mkdir(parents=True)
    columns = ["one_prefix_prefix", "one_prefix_word_good", "one_prefix_word_bad", "target"]
    paradigms = COMPOSER.settings(["method=occlusion", "dataset=blimp"])["dataset"]["paradigms"]
    for at, paradigm in enumerate(paradigms):
        pd.DataFrame(pairs).set_axis(columns, axis=1)[at :: len(paradigms)].to_csv(blimp / f"{paradigm}.csv")


def write_built_in_data(data_dir):
    """Write each built-in dataset with the columns that it has on the hub."""
    rows = tiny.topics(size=300).sample(frac=1, random_state=0)
    intents = [intent for domains in SLICES.values() for own in domains.values() for intent in own.split()]
    classes = {"ag_news": 4, "imdb": 2, "sst2": 2, "tweet_eval_offensive": 2, "tweet_eval_sentiment": 3}
    for at, split in enumerate(["train", "validation", "test"]):
        own, (sources, targets) = rows[at::3], teachers.toy_pairs(40, seed=at)
        tables = {name: {"text": own["text"], "label": own["label"] % count} for name, count in classes.items()}
        tables["sst2"]["sentence"] = tables["sst2"].pop("text")
        tables["clinc"] = {"text": own["text"], "intent": np.resize(intents, len(own))}
        tables["multi30k"] = {"en": sources, "de": targets}
        for name, columns in tables.items():
            (data_dir / name).mkdir(parents=True, exist_ok=True)
            pd.DataFrame(columns).to_parquet(data_dir / name / f"{split}.parquet", index=False)
    hatexplain.write(data_dir)
    movielens.write(data_dir / "movielens_small")

    question = {"question": "Who won?", "answers": [{"text": "Ann", "answer_start": 0}]}
    paragraphs = [{"context": f"Ann won game {at}. Bo lost game {at}.", "qas": [question]} for at in range(40)]
    (data_dir / "xquad").mkdir()
    articles = [{"paragraphs": paragraphs[at::8]} for at in range(8)]
    (data_dir / "xquad" / "xquad.en.json").write_text(json.dumps({"data": articles}))

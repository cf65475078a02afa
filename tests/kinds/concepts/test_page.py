import re

from benchmark.kinds.concepts.stored import StoredConcepts


def test_the_map_and_each_card_say_which_texts_their_class_shares_are_of(full_result):
    page = (full_result.path / "report.html").read_text("utf-8")
    assert "shares of its activation on the training texts, and its radius" in page
    stored = StoredConcepts(full_result)
    counts = re.findall(r"Predicted classes of the (\d+) test text", page)
    assert list(map(int, counts)) == [count for count in stored.shown[:, list(stored.cards)].sum(axis=0) if count]

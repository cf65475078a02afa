import re
import shutil
from dataclasses import replace

from benchmark.kinds.concepts.stored import StoredConcepts
from benchmark.report.page import write_page
from benchmark.storage.files import read_json, write_json


def test_the_map_and_each_card_say_which_texts_their_class_shares_are_of(full_result):
    page = (full_result.path / "report.html").read_text("utf-8")
    assert "shares of its activation on the training texts, and its radius" in page
    stored = StoredConcepts(full_result)
    counts = re.findall(r"Predicted classes of the (\d+) test text", page)
    assert list(map(int, counts)) == [count for count in stored.shown[:, list(stored.cards)].sum(axis=0) if count]


def test_a_card_that_no_test_text_shows_has_its_training_texts_as_text(full_result, tmp_path):
    result = replace(full_result, path=shutil.copytree(full_result.path, tmp_path / "cell"))
    details = read_json(result.path / "details.json")
    texts = [f"<script>{number} zebra</script>, zebra" for number in range(9)]
    removal = {"texts": 30, "flipped": 26, "mostly_to": "<u>"}
    details["concepts"][0] |= {"strongest": [], "training_texts": texts, "removal": removal}
    write_json(result.path / "details.json", details)
    write_page(result)
    page = (result.path / "report.html").read_text("utf-8")
    card = page[page.index('<section class="card"') : page.index("</section>")]
    for shown in ("zebra</span>", "&lt;script&gt;0 zebra", "from the training rows", "26 of its 30", "&lt;u&gt;"):
        assert shown in card
    assert "<script>" not in card

"""Files as people save them read as the clean file does, or are refused with their cause and row."""

import csv
import gzip
import io
import json
import random

import openpyxl
import pandas as pd
import pytest

from benchmark.errors import UserError
from benchmark.tasks.files import records, table
from benchmark.tasks.files import workbook as workbooks
from benchmark.tasks.files.reader import read_lines, read_table

ROWS = [
    ["A café, with “quotes”; and more", "good"],
    ["NA", "bad"],
    ["null", "good"],
    ["007", "bad"],
    ['She said "no".\nThen left', "bad"],
    ["1e3 | 1.50", "good"],
]
HEADER, OTHER_NAMES = ["text", "label"], ["message", "topic"]


def delimited(rows=(HEADER, *ROWS), **options):
    csv.writer(buffer := io.StringIO(), **{"lineterminator": "\n"} | options).writerows(rows)
    return buffer.getvalue()


def as_r_writes(delimiter, row_names="123456"):
    rows = [HEADER, *([name, *row] for name, row in zip(row_names, ROWS, strict=True))]
    return delimited(rows, delimiter=delimiter, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, content, columns=HEADER, **options):
        (file := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        found = read_table(file, columns if columns[0].isdecimal() else [*HEADER, *OTHER_NAMES], **options)
        return [list(row) for row in zip(*(found.column(found.require(own, "key")) for own in columns), strict=True)]

    return read


FRAME = pd.DataFrame(ROWS, columns=HEADER)
RECORDS = FRAME.to_dict("records")
SAME = {
    "clean.csv": delimited(),
    "bom.csv": delimited().encode("utf-8-sig"),
    "utf16.csv": delimited().encode("utf-16"),
    "utf16 with no bom.txt": delimited(delimiter="\t").encode("utf-16-le"),
    "windows.csv": delimited().replace("\n", "\r\n"),
    "unicode text.txt": delimited(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "commas.txt": "Reviews\n" + delimited(),
    "escapes.csv": delimited(doublequote=False, escapechar="\\"),
    "quoted escapes.csv": delimited(doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
    "only escapes.csv": delimited(escapechar="\\", quoting=csv.QUOTE_NONE),
    "write.table.txt": as_r_writes(" "),
    "write.table.tsv": as_r_writes("\t"),
    "write.table.csv": as_r_writes(",", "abcdef"),
    "values.json": json.dumps([HEADER, *ROWS]),
    **{f"{way} by name.json": FRAME.set_axis([*"abcdef"]).to_json(orient=way) for way in ("columns", "index")},
    "old mac.csv": delimited().replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + delimited(delimiter=";"),
    "bars.CSV": delimited(delimiter="|", quoting=csv.QUOTE_ALL),
    "tabs.tsv": delimited(delimiter="\t"),
    "commas.tsv": delimited(),
    "title.csv": 'Text\n"Reviews, by label",\nExported, in May, by hand\n\n' + delimited(),
    "gaps.csv": delimited([HEADER, [], *ROWS[:2], ["", " "], *ROWS[2:], [], []]),
    "spaces.csv": delimited([[" Text ", "LABEL "], *([f" {text}", f"{label} "] for text, label in ROWS)]),
    "padded.csv": "\n".join(" , ".join('"' + c.replace('"', '""') + '"' for c in row) + " " for row in [HEADER, *ROWS]),
    "mongo.jsonl": "\n".join(json.dumps({"_id": 1, "id": 2, "ID": 3} | own) for own in RECORDS),
    "joined.csv": delimited([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]),
    "wider.csv": delimited([["", "label", "text", "", ""], *([n, b, a, "", ""] for n, (a, b) in enumerate(ROWS))]),
    "joined with marks.csv": "\ufeff" + delimited([HEADER, *ROWS[:3]]) + "\ufeff" + delimited([HEADER, *ROWS[3:]]),
    "metadata.csv": "Topic,Reviews\nDate,May\n" + delimited(),
    "packed.xlsx.gz": gzip.compress(workbook(one=[HEADER, *ROWS])),
    "other formulas.xlsx": workbook(one=[[*HEADER, "length"], *([*row, "=LEN(A2)"] for row in ROWS)]),
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(json.dumps(own, ensure_ascii=False) for own in RECORDS),
    "lines.json": "\n".join(json.dumps(own, indent=2) for own in RECORDS).replace('"label"', '"Label "', 2),
    "list.json": json.dumps(RECORDS).encode("utf-16"),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    **{f"{orient}.json": FRAME.to_json(orient=orient) for orient in ("columns", "index", "split", "table")},
    "clean.parquet": FRAME.to_parquet(),
    "clean.xlsx": workbook(one=[HEADER, *ROWS]),
    "title.xlsx": workbook(notes=[["Read me"]], data=[["Reviews"], [], [None, *HEADER], *([None, *r] for r in ROWS)]),
}


@pytest.mark.parametrize("name", SAME)
def test_a_variation_reads_as_the_clean_file(read, name):
    assert read(name, SAME[name]) == ROWS


def test_numbers_stay_as_typed_and_whole_floats_lose_their_point(read):
    assert read("a.jsonl", '{"text": 1.50, "label": 1}\n{"text": 1e3, "label": null}') == [["1.50", "1"], ["1e3", ""]]
    assert read("a.parquet", pd.DataFrame({"text": ["a", "b"], "label": [1, None]}).to_parquet()) == [
        ["a", "1"],
        ["b", ""],
    ]
    book = openpyxl.load_workbook(io.BytesIO(workbook(one=[HEADER, [7, True]])))
    book.active["A2"].number_format = "000"
    book.save(buffer := io.BytesIO())
    assert read("a.xlsx", buffer.getvalue()) == [["007", "True"]]


def test_quotation_marks_in_a_tsv_without_quoting_are_text(read):
    rows = [['"Opens here', "a"], ['"Great" film', "b"], ['closes here"', "c"]]
    for own in (rows, rows[::2]):
        assert read("a.tsv", "\n".join("\t".join(row) for row in [HEADER, *own])) == own


def test_one_column_keeps_its_commas_and_half_an_emoji_is_replaced(read):
    assert read("a.csv", 'text\nWell, well\n"Two\nlines"\n', ["text"]) == [["Well, well"], ["Two\nlines"]]
    assert read("a.jsonl", r'{"text": "cut \ud83d", "label": "a"}') == [["cut \ufffd", "a"]]


def test_a_row_of_data_with_known_words_is_not_taken_for_the_header(read):
    rows = [["one", "label", "text"], ["two", "label", "text"], ["three", "b", "c"]]
    assert read("a.csv", delimited([["text", "spam", "source"], *rows]), ["text"]) == [["one"], ["two"], ["three"]]
    assert read("a.csv", "phrase,type\none,a\ntwo,text\nthree,b", ["type"]) == [["a"], ["text"], ["b"]]


def test_another_encoding_or_sheet_is_read_when_it_is_named(read):
    assert read("a.csv", "text,label\nХороший фильм,1".encode("cp1251"), encoding="cp1251") == [["Хороший фильм", "1"]]
    assert read("a.xlsx", workbook(a=[HEADER, ROWS[0]], b=[HEADER, ROWS[1]]), sheet="b") == [ROWS[1]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\nfine,a\nWell, well,b\n", "Line 3 of .* more cells than the header's 2"),
        ("a.csv", "text,label,,\nWell, well,b\n", "Line 2 of .* more cells"),
        ("a.csv", 'text,label\n"two\nlines",a\n"never closed,b\nmore,c\n', "Line 4 of .* opens a quotation mark"),
        ("a.csv", "text,label\nfine,1\nХороший фильм,1".encode("cp1251"), "Line 3 of .* dataset.encoding"),
        ("a.csv", "text,label\ncafé,1\n".encode("utf-8-sig") + b"r\xe9sum\xe9,0", "Line 3 of .* dataset.encoding"),
        ("a.csv", b"text,label\nr\xe9sum\xe9,0\n" + "café,1\n".encode(), "Line 2 of .* dataset.encoding"),
        (
            "a.csv",
            "".join(f"note {n}\n" for n in range(50)) + "text,label\na,b",
            "At most 49 filled rows may stand above the header",
        ),
        ("a.csv", "a film,bad\ntext,label\nwarm,good\nworse,bad", "Line 2 of .* the header, and line 1 above it"),
        ("a.csv", "text,label\nWell, well,a\nSo, so,b", "Line 2 of .* more cells"),
        ("a.csv", "text,label\na,#REF!\nb,#REF!", "'label' of .* only a spreadsheet's errors"),
        ("a.txt", 'text\n"one\ntwo"\nthree', "Lines 2 to 3 of .* one quoted text or several"),
        ("a.tsv", 'text\tlabel\n"Great\ta\nbad\tb\nshort\nend"\tb', "Lines 2 to 5 of .* or several rows"),
        ("a.xlsx", workbook(one=[HEADER, ["a", "=1+1"]]), "Row 2 of .* 'label' is a formula with no stored value"),
        ("a.csv", "text,kind\nhello,greet\nmessage,topic\nbye,leave", "No column 'label'.* one of: text, kind"),
        ("a.csv", "text,Text ,label,text\na,b,c,d", "2 columns named 'text'"),
        ("a.csv", "txet,label\na,b", "No column 'text'.*Did you mean 'txet'"),
        ("a.csv", " \n\n", "is empty"),
        ("a.csv", workbook(one=[HEADER]), "is no text file"),
        ("a.csv.gz", b"plain", "Cannot read"),
        ("a.docx", "", "Cannot tell what"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b",}', "Line 3 of .* not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n"b"', "Line 2 of .* not an object"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b", "text": "c"}', "line 2 of .* 'text' twice"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": "b", "label": [0, 1]}', "Line 2 of .* 'label' holds a list"),
        ("a.json", "[" * 100_000, "deeper than the limit of 100"),
        ("a.json", '{"a":' * 101 + "1" + "}" * 101, "deeper than the limit of 100"),
        ("a.json", "[]", "is empty"),
        ("a.xlsx", "text,label", "not a readable xlsx"),
        ("a.xlsx", workbook(train=[HEADER], test=[HEADER]), "dataset.sheet to one of: train, test"),
        ("a.parquet", "text,label", "not a readable Parquet"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_an_ambiguous_or_broken_file_is_refused_with_its_cause(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(name, content)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_field_may_reach_the_limit_but_not_pass_it(read, name):
    def of_length(length):
        text = "x" * length
        return read(name, f"text,label\n{text},a" if name == "a.csv" else json.dumps({"text": text, "label": "a"}))

    assert len(of_length(table.LONGEST_FIELD)[0][0]) == table.LONGEST_FIELD
    with pytest.raises(UserError, match=r"Line \d of .* limit of 10,000,000 characters"):
        of_length(table.LONGEST_FIELD + 1)
    assert csv.field_size_limit() < table.LONGEST_FIELD
    assert records.DEEPEST_NESTING == 100


@pytest.mark.parametrize("seed", range(5))
def test_any_texts_survive_any_way_of_saving_them(read, seed):
    generator = random.Random(seed)
    pieces = [
        "a",
        "Zoë",
        "NA",
        "007",
        " ",
        ",",
        ";",
        "|",
        "\t",
        "\n",
        '"',
        "'",
        "\\",
        "#",
        "€",
        "\u0085",
        "\u2028",
        "天",
        "😀",
    ]
    for _ in range(30):
        texts = ("".join(generator.choices(pieces, k=generator.randint(1, 6))).strip() or "x" for _ in range(8))
        rows = [[text, generator.choice(["0", "no", "None"])] for text in texts]
        delimiter, quoting = generator.choice(",;\t|"), generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        above = generator.choice([[], [["Title"], []], [["A, b", "c", "d"]]])
        text = delimited([*above, HEADER, *rows], delimiter=delimiter, quoting=quoting)
        lines = "\n".join(json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=False) for row in rows)
        for name, content in ((generator.choice(["a.csv", "a.tsv"]), text), ("a.jsonl", lines)):
            saved = content.replace("\n", generator.choice(["\n", "\r\n"]))
            assert read(name, saved.encode(generator.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))) == rows


@pytest.mark.parametrize("name", ["clean.csv", "tabs.tsv", "list.json", "clean.parquet", "clean.xlsx", "packed.csv.gz"])
def test_a_damaged_file_never_crashes(read, name):
    generator, outcomes = random.Random(0), set()
    whole = SAME[name] if isinstance(SAME[name], bytes) else SAME[name].encode()
    for _ in range(40):
        start = generator.randrange(len(whole))
        try:
            read(name, whole[:start] + generator.randbytes(2) + whole[start + generator.choice([2, 10**6]) :])
        except UserError as error:
            outcomes.add(name in str(error))
    assert outcomes == {True}


def test_windows_1252_is_read_when_it_is_named(read):
    rows = read("a.csv", "text,label\n„Groß“ und gut,1\nschlecht,0\n".encode("cp1252"), encoding="cp1252")
    assert rows == [["„Groß“ und gut", "1"], ["schlecht", "0"]]


@pytest.mark.parametrize(
    "lines",
    [
        ['"good film, cut off', "plain", 'it is dull"', '"Jaws" is good', '"All of it"', 'a \\" b', "a\tb", "a\u2028b"],
        ["Well, well", "So, so", "Good, but long"],
        ["one", "two", "three", "four", "It is on race, class, drugs", "Slow, long, dull", "Warm, kind, short"],
        ["Fine, really", "No, comment, none", "Long; slow", "text", "a, b, c, d"],
    ],
)
@pytest.mark.parametrize("column", ["text", "0"])
def test_in_a_txt_file_a_line_is_a_text(read, lines, column):
    for header, end in (([], "\n"), ([], "\r\n\r\n"), (["Text"], "\r\n")):
        if not (header and '"' in lines[0]):
            assert read("a.txt", end.join([*header, *lines]), [column]) == [[line] for line in lines]


def test_a_txt_file_that_a_program_saved_as_a_table_is_one(read):
    assert read("a.txt", 'text\n"a ""good"" film"\nWell, well', ["text"]) == [['a "good" film'], ["Well, well"]]
    assert read("a.txt", "Well, well\t1\nSo, so\t0", ["0"]) == [["Well, well"], ["So, so"]]
    assert read("a.txt", "Title\ntext\tlabel\ngood\ta\nThe end") == [["good", "a"], ["The end", ""]]
    assert read("a.txt", "Well, well;1\nSo, so;0", ["0", "1"]) == [["Well, well", "1"], ["So, so", "0"]]
    assert read("a.txt", "text\tlabel\n1\tgood\ta\n2\tbad\tb") == [["good", "a"], ["bad", "b"]]
    assert read("a.txt", '"text"\n"1" "a b"\n"2" "c"', ["text"]) == [["a b"], ["c"]]


@pytest.mark.parametrize(
    ("name", "saved", "meant"),
    [
        ("a.csv", r'"say \"no\" in C:\new",a', r'say "no" in C:\new'),
        ("a.csv", r'"say \"no\" in C:\\new",a', r'say "no" in C:\new'),
        ("a.csv", r'"say \""no\""",a', r"say \"no\""),
        ("a.csv", r'"C:\",a', "C:\\"),
        ("a.csv", r"C:\,a", "C:\\"),
        ("a.tsv", 'say \\"no\\"\ta', r"say \"no\""),
    ],
)
def test_a_backslash_goes_only_where_it_escapes(read, name, saved, meant):
    assert read(name, ("text,label\n" if name == "a.csv" else "text\tlabel\n") + saved) == [[meant, "a"]]


def test_a_spreadsheets_errors_are_empty_cells_and_hashtags_are_not(read):
    rows = [["#NAME?", "a"], ["fine", "#N/A"], ["#WERT!", "Err:502"], ["#WOW!", "#1"]]
    wanted = [["", "a"], ["fine", ""], ["", ""], ["#WOW!", "#1"]]
    assert read("a.xlsx", workbook(one=[HEADER, *rows])) == read("a.csv", delimited([HEADER, *rows])) == wanted


def test_with_no_header_a_row_with_a_loose_comma_is_refused(read):
    with pytest.raises(UserError, match=r"Line 2 of .* more cells"):
        read("a.csv", "good,1\nWell, well,0\n" + "bad,0\n" * 20, ["0", "1"])


@pytest.mark.parametrize("seed", range(3))
def test_utf8_is_never_taken_for_another_encoding(read, seed):
    generator = random.Random(seed)
    words = ["Größe", "für", "„gut“", "l’été", "¿qué?", "5€", "Ã©", "\x1b[2J", "a\x85b", "天", "😀", "gut"]
    for _ in range(60):
        rows = [[" ".join(generator.choices(words, k=4)), "1"] for _ in range(generator.choice([1, 3]))]
        assert read("a.csv", delimited([HEADER, *rows])) == rows


def test_a_lone_record_keeps_its_list_of_objects_as_a_field(read):
    record = {"text": "a b", "label": "x", "entities": [{"text": "a", "label": "PER"}, {"text": "b", "label": "LOC"}]}
    assert read("a.jsonl", json.dumps(record)) == read("a.json", json.dumps(record)) == [["a b", "x"]]
    assert read("a.json", json.dumps({"topic": "films", "data": RECORDS})) == ROWS


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_stray_carriage_return_does_not_end_a_line(tmp_path, end):
    first = "One more" if end == "\r" else "One\rmore"
    (file := tmp_path / "a.en").write_bytes(end.join([first, "Two", "Three", ""]).encode())
    assert read_lines(file) == ["One more", "Two", "Three"]


@pytest.mark.parametrize("seed", range(3))
def test_columns_go_by_number_in_a_file_with_no_header(read, seed):
    generator = random.Random(seed)
    for _ in range(15):
        rows = [[generator.choice(ROWS)[0], generator.choice("012")] for _ in range(generator.randint(3, 8))]
        above = generator.choice([[], [], [["0", "1", "2"]], [["text", "label", "id"]]])
        saved = [*above, *([*row, f"id{at}"] for at, row in enumerate(rows))]
        for name, delimiter in (("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")):
            assert read(name, delimited(saved, delimiter=delimiter), ["0", "1"]) == rows
        assert read("a.xlsx", workbook(one=saved), ["0", "1"]) == rows


def test_formatting_far_from_the_table_is_no_cell(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook(one=[HEADER, ["a", None], *ROWS])))
    for place in ("B2", "XFD1", "XFD3", "A500"):
        book.active[place].number_format = "0.00"
    book.save(buffer := io.BytesIO())
    assert read("a.xlsx", buffer.getvalue()) == [["a", ""], *ROWS]


def test_a_file_may_not_expand_past_the_limits(read, monkeypatch):
    rows = [HEADER, *[["a" * 1000, "b"]] * 2000]
    monkeypatch.setattr("benchmark.tasks.files.text.ALWAYS_ALLOWED", 10**6)
    assert len(read("a.csv.gz", gzip.compress(delimited(rows[:900]).encode()))) == 899
    with pytest.raises(UserError, match="expands to over the limit of 1 MB and 100 times"):
        read("a.csv.gz", gzip.compress(delimited(rows).encode()))
    with pytest.raises(UserError, match="expands to over the limit"):
        read("a.xlsx", workbook(one=[HEADER, *([f"{row}{'a' * 30000}", "b"] for row in range(100))]))
    monkeypatch.setattr(workbooks, "MOST_CELLS", 14)
    assert read("a.xlsx", workbook(one=[HEADER, *ROWS])) == ROWS
    with pytest.raises(UserError, match="limit of 14 cells"):
        read("a.xlsx", workbook(one=[HEADER, *ROWS, ROWS[0]]))


def test_a_sentence_with_a_known_name_is_no_header_and_outer_tabs_part_nothing(read):
    lines = ["Great price, content, and service", "Slow, but fine", "Well, well"]
    for form in ("{}", "\t{}", "{}\t"):
        assert read("a.txt", "\n".join(map(form.format, lines)), ["text"]) == [[line] for line in lines]

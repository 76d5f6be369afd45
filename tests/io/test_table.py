import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pslearn.io import FormatError, FormatWarning, read_sequences

pytestmark = pytest.mark.filterwarnings("error::pslearn.io.FormatWarning")

HEADER = ["sentence", "word", "pos", "tag"]
ROWS = [
    ["1", "NA", "NNP", "B-ORG"],
    ["1", ",", "PUNCT", "O"],
    ["1", "New York", "NNP", ""],
    ["2", '"', "PUNCT", "O"],
    ["2", "null", "NN", "O"],
    ["2", ";", "PUNCT", "O"],
]
EXPECTED = [["NA", ",", "New York"], ['"', "null", ";"]], [["B-ORG", "O", None], ["O"] * 3]


def table(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def read(text, **options):
    return read_sequences(io.BytesIO(text.encode()), **options)


SAME = {
    "clean": [HEADER, *ROWS],
    "id on the first row only": [
        ["Sentence #", "Word", "POS", "Tag"],
        *([f"Sentence: {row[0]}" * (i % 3 == 0), *row[1:]] for i, row in enumerate(ROWS)),
    ],
    "ids respelled": [HEADER, ["1.0", *ROWS[0][1:]], *ROWS[1:]],
    "reversed": [row[::-1] for row in [HEADER, *ROWS]],
    "an index column": [["", *HEADER], *([i, *row] for i, row in enumerate(ROWS))],
    "a column of remarks": [[*HEADER, "remark"], *([*row, "ok"] for row in ROWS)],
    "columns of boxes": [["box", "scaled", *HEADER], *([[1, 2], [3, 4], *row] for row in ROWS)],
    "an empty column": [[*row, ""] for row in [HEADER, *ROWS]],
    "empty rows": [HEADER, ROWS[0], [""] * 4, *ROWS[1:], [""] * 4, []],
    "documents": [["doc", *HEADER], *([row[0], "1", *row[1:]] for row in ROWS)],
    "no header": ROWS,
}


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("name", SAME)
def test_a_spreadsheet_reads_like_the_clean_file(name, delimiter, quoting):
    assert read("\ufeff" + table(SAME[name], delimiter=delimiter, quoting=quoting)) == EXPECTED


def test_tabs_without_quoting_keep_the_quote_token():
    assert read("".join("\t".join(row) + "\n" for row in [HEADER, *ROWS])) == EXPECTED


def test_excels_separator_line_is_obeyed():
    assert read("sep=|\n" + table([HEADER, *ROWS], delimiter="|")) == EXPECTED


def test_a_title_is_skipped_and_reported():
    with pytest.warns(FormatWarning, match="title.*line 1"):
        assert read(table([["Tagged news", "", "", ""], [], HEADER, *ROWS])) == EXPECTED


def test_without_a_sentence_column_empty_rows_separate():
    assert read("word,tag\na,O\n,\nb,B-X\n") == ([["a"], ["b"]], [["O"], ["B-X"]])


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_column_file_that_a_spreadsheet_has_quoted(quoting):
    rows = [row[1:] for row in [*ROWS[:3], [""] * 4, *ROWS[3:]]]
    assert read(table(rows, delimiter="\t", quoting=quoting)) == EXPECTED


def test_a_row_of_units_is_skipped_and_reported():
    with pytest.warns(FormatWarning, match="neither.*line 2"):
        assert read(table([HEADER, ["(number)", "", "", ""], *ROWS])) == EXPECTED


def test_columns_of_any_name_can_be_given():
    text = table([["Satz", "Wort", "Art", "Marke"], *ROWS])
    assert read(text, sentence_column="Satz", columns="Wort", label_column="Marke") == EXPECTED
    with pytest.warns(FormatWarning, match="Satz"):
        assert read(text) == EXPECTED


def test_sentences_that_are_not_contiguous_are_reported():
    with pytest.warns(FormatWarning, match="comes back.*line 8"):
        assert len(read(table([HEADER, *ROWS, ROWS[0]]))[0]) == 3


@pytest.mark.parametrize("rows", ["2,,,PUNCT,O\n", '2,",X,O\n2,a,X,O\n2,",X,O\n', "2,a,O\n"])
def test_a_row_that_does_not_fit_is_an_error(rows):
    with pytest.raises(FormatError, match="line 8"):
        read(table([HEADER, *ROWS]) + rows)


def test_one_text_a_row_is_refused():
    with pytest.raises(FormatError, match="running text"):
        read("text,label\nAda left for Paris today,news\n")


@given(
    st.lists(st.lists(st.text("a1,;\"'#é|", min_size=1), min_size=1), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_is_read_back(sentences, delimiter):
    rows = [[i, word, "O"] for i, words in enumerate(sentences) for word in words]
    text = table([["sentence_id", "token", "label"], *rows], delimiter=delimiter)
    assert read(text)[0] == sentences


X, Y = [["Ada", ",", "it's"], ["Won"], ["Bob", "won"]], [["B-PER", "O", "O"], ["O"], ["B-PER", "O"]]
CELLS = {
    "spaces": " ".join,
    "Python": repr,
    "JSON": json.dumps,
    "NumPy": lambda values: str(np.array(values)).replace("' '", "'\n '"),
}


@pytest.mark.parametrize("header", [["id", "tokens", "ner_tags"], ["", "Satz", "Marken"], None])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("cell", CELLS)
def test_one_sentence_a_row(cell, delimiter, header):
    rows = [[i, CELLS[cell](X[i]), CELLS[cell](Y[i])] for i in range(3)]
    assert read(table([header] * bool(header) + rows, delimiter=delimiter)) == (X, Y)


def test_most_sentences_may_have_one_word():
    assert read("text,labels\n" + "Hi,O\n" * 5 + "Ada left,B-PER O\n")[0][4:] == [
        ["Hi"],
        ["Ada", "left"],
    ]


def test_tags_may_have_commas_and_must_match_the_words():
    rows = [
        ["sentence", "word_labels"],
        *([" ".join(w), ",".join(t)] for w, t in zip(X, Y, strict=True)),
    ]
    assert read(table(rows)) == (X, Y)
    with pytest.raises(FormatError, match="line 5: there are 2 tokens and 1 labels"):
        read(table([*rows, ["a b", "O"]]))


def test_spans_in_a_cell_count_the_text_as_it_is():
    rows = [["text", "entities"], [" Ada,\nBob, too", [(1, 4, "PER"), (6, 9, "PER")]], ["No", []]]
    assert read(table(rows))[1] == [["B-PER", "O", "B-PER", "O", "O"], ["O"]]


@pytest.mark.parametrize("numbered", [True, False])
def test_votes_may_come_one_annotator_after_the_other(numbered):
    rows = [["task", "token_id", "worker", "word", "tag"]]
    rows += [[s, i, who, X[s][i], Y[s][i]] for who in "ab" for s in (0, 2) for i in (0, 1)]
    text = table(row if numbered else [row[0], *row[2:]] for row in rows)
    assert read(text) == ([X[0][:2], X[2]], [[dict.fromkeys("ab", tag) for tag in Y[2]]] * 2)
    with pytest.raises(FormatError, match="line 8: the word 'Bob' is 'Rob' in line 4"):
        read(text.replace("a,Bob", "a,Rob"))


def test_a_workbook_reads_like_its_csv(tmp_path):
    workbook = pytest.importorskip("openpyxl").Workbook()
    for row in [HEADER, *ROWS, [3, 1999, "CD", "O"]]:
        workbook.active.append([cell or None for cell in row])
    workbook.create_sheet("notes", 0).append(["a remark"])
    workbook.save(tmp_path / "a.xlsx")
    with pytest.warns(FormatWarning, match="only the sheet 'Sheet'.*notes"):
        words, labels = read_sequences(tmp_path / "a.xlsx")
    assert (words, labels) == ([*EXPECTED[0], ["1999"]], [*EXPECTED[1], ["O"]])


def test_parquet_may_be_flat_or_name_its_numbers(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    flat = dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))
    parquet.write_table(arrow.table(flat), tmp_path / "flat")
    assert read_sequences(tmp_path / "flat") == EXPECTED
    info = {"info": {"features": {"ner_tags": {"feature": {"names": ["O", "B-X"]}}}}}
    lists = {"tokens": [["a", "b", "c"]], "ner_tags": [[1, 0, -1]]}
    parquet.write_table(
        arrow.table(lists, metadata={"huggingface": json.dumps(info)}), tmp_path / "a"
    )
    assert read_sequences(tmp_path / "a")[1] == [["B-X", "O", None]]


def test_the_first_column_may_be_the_workers():
    text = "worker,task,word,label\nw1,s1,Ada,B-X\nw1,s1,ran,O\nw1,s2,Bo,O\nw2,s2,Bo,B-X\n"
    assert read(text)[1] == [[{"w1": "B-X"}, {"w1": "O"}], [{"w1": "O", "w2": "B-X"}]]

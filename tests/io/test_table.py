import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pslearn.io import FormatError, FormatWarning, read_sequences, table_rows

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


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("start,end,label\n0.0,1.5,sit\n1.5,3.0,walk\n", "none of the columns"),
        ("sentence_id,tag\n1,B-PER\n1,O\n2,O\n", "none of the columns"),
        ("Sentence #;POS;Tag\n1;NNP;B-PER\n1;VBD;O\n", "none of the columns"),
        ("von;bis;label\n0,0;1,5;sit\n1,5;3,0;walk\n", "numbers or times"),
        ("0.000\t1.250\tsit\n", "numbers or times"),
        ("0 4 B-PER\n5 9 O\n10 14 B-LOC\n", "numbers or times"),
        ("00:01\tSIT\n00:07\tWALK\n01:12\tSIT\n", "numbers or times"),
        ("1\tB-PER\n1\tO\n2\tO\n2\tB-LOC\n", "numbers or times"),
        ("1 0.31 SIT\n2 0.12 SIT\n3 0.77 WALK\n", "numbers or times"),
        ("B-X a\nO b\nI-X c\n", "tags"),
        ("B-X\nI-X\nO\nO\n", "tags"),
        ("<w>Ada</w>\tNNP\n<w>left</w>\tVBD\n<w>us</w>\tPRP\n", "XML"),
        ("A very good film\tpos\nBad film\tneg\nNot at all\tneg\n", "running text"),
    ],
)
def test_a_table_without_words_is_refused(text, found):
    with pytest.raises(FormatError, match=f"no words.*{found}.*columns="):
        read(text, format="csv" if {*",;"} & {*text} else "conll")
    assert read(text, format="csv" if {*",;"} & {*text} else "conll", columns=0)[0]


def test_numbers_may_stand_for_words():
    assert read("17 B-X\n4 O\n9 O\n")[0] == [["17", "4", "9"]]
    assert read("sentence,word,tag\n1,3.5,O\n1,2,O\n1,7,O\n")[0] == [["3.5", "2", "7"]]


def test_markup_inside_a_sentence_is_named_and_a_tag_with_a_label_is_a_token():
    with pytest.warns(FormatWarning, match="markup.*line 2: '<g/>'"):
        assert read("Ada\tNNP\n<g/>\n<s>\tSYM\n")[0] == [["Ada", "<s>"]]


@pytest.mark.parametrize(
    "cell", [("Mara left", {"entities": [(0, 4, "PER")]}), {"entities": [[0, 4, "PER"]]}]
)
def test_spacys_pairs_may_be_printed_in_a_cell(cell):
    rows = [["text", "annotations"], ["Mara left", cell], ["ask Tomas", ""]]
    with pytest.warns(FormatWarning, match="unlabelled.*line 3"):
        assert read(table(rows))[1] == [["B-PER", "O"], [None, None]]


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("cell", ['a"' * 100_000, "a\na " * 50_000], ids=["line", "lines"])
def test_a_long_quoted_cell_is_called_too_long(cell, delimiter):
    with pytest.raises(FormatError, match=r"line 2: .*limit of 131,072"):
        read(table([["sentence", "word", "tag"], [1, cell, "O"]], delimiter=delimiter))


@pytest.mark.parametrize("in_lists", [False, True])
def test_parquet_is_measured_before_it_is_unpacked(tmp_path, in_lists):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    words = arrow.DictionaryArray.from_arrays(np.zeros(3000, np.int32), arrow.array(["a" * 10**6]))
    words = arrow.ListArray.from_arrays([0, 3000], words) if in_lists else words
    options = {"store_schema": False, "dictionary_pagesize_limit": 1 << 22}
    parquet.write_table(arrow.table({"words": words}), tmp_path / "a", **options)
    with pytest.raises(FormatError, match="limit of 1,073,741,824 bytes"):
        read_sequences(tmp_path / "a")


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_names_the_numbers_inside_spans(tmp_path, encoding):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    span = {"start": {"dtype": "int64"}, "label": {"names": ["LOC", "PER"]}}
    info = {"huggingface": json.dumps({"info": {"features": {"spans": [span]}}})}
    data = {"text": ["Ada left"], "spans": [[{"start": 0, "end": 3, "label": 1}]]}
    options = {"use_dictionary": False, "column_encoding": {"text": encoding}}
    parquet.write_table(arrow.table(data, metadata=info), tmp_path / "a", **options)
    assert read_sequences(tmp_path / "a")[1] == [["B-PER", "O"]]


@pytest.mark.parametrize("text", ["0,5;1,5;walk\n", "0,5\t1,5\twalk\n", '"0,5","1,5",walk\n'])
def test_any_table_gives_its_rows(text):
    assert list(table_rows(io.StringIO(text))) == [(1, ["0,5", "1,5", "walk"])]

import bz2
import gzip
import io
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pslearn.io import (
    FormatError,
    FormatWarning,
    iter_sequences,
    read_conll,
    read_sequences,
)

pytestmark = pytest.mark.filterwarnings("error::pslearn.io.FormatWarning")

CLEAN = "Ada NNP B-PER\nlives VBZ O\nin IN O\nMálaga NNP B-LOC\n\n# # O\n3 CD O\nAcme NNP B-ORG\n"
WORDS = [["Ada", "lives", "in", "Málaga"], ["#", "3", "Acme"]]
LABELS = [["B-PER", "O", "O", "B-LOC"], ["O", "O", "B-ORG"]]
TABBED = CLEAN.replace(" ", "\t")


def read(content, reader=read_conll, **options):
    return reader(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


SAME = {
    "tabs": TABBED,
    "both in a line": CLEAN.replace("P B", "P\tB").replace(" O", "\tO"),
    "both in a file": CLEAN[:26] + TABBED[26:],
    "aligned": CLEAN.replace(" ", "   "),
    "aligned with tabs": TABBED.replace("in\t", "in\t\t").replace("3\t", "3\t\t\t"),
    "space and tab": CLEAN.replace(" ", " \t"),
    "indented": "".join("  " + line for line in CLEAN.splitlines(True)),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": "\ufeff" + CLEAN,
    "BOM of a joined file": CLEAN.replace("# #", "\ufeff# #"),
    "trailing spaces": CLEAN.replace("\n", " \n"),
    "trailing tabs": TABBED.replace("\n", "\t\n"),
    "blank lines": "\n\n" + CLEAN.replace("\n\n", "\n \n\t\n\n") + "\n\n",
    "no final newline": CLEAN.strip(),
    "documents": "-DOCSTART- -X- O\n\n" + CLEAN.replace("\n\n", "\n-DOCSTART- -X- -X- O\n"),
    "comments": "# newdoc\n# id = 1\n" + CLEAN.replace("\n\n", "\n\n# two words\n#id=2\n####\n"),
    "comments with tabs": "# source: web\n# a b\n" + TABBED,
    "header": "word POS tag\n" + CLEAN,
    "header with tabs": "Token\tPart of speech\tNER tag\n\n" + TABBED,
    "repeated header": "word pos label\n" + CLEAN.replace("\n\n", "\n\nword pos label\n"),
    "XML lines": '<doc id="a b">\n<s>\n' + CLEAN.replace("\n\n", "\n</s>\n<s n=2>\n") + "</s>\n",
    "XML lines with tabs": "<s>\t\t\n" + TABBED.replace("\n\n", "\n<p/>\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(CLEAN[:9].encode()) + gzip.compress(CLEAN[9:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "bzip2, quickly": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
}


@pytest.mark.parametrize("reader", [read_conll, read_sequences])
@pytest.mark.parametrize("name", SAME)
def test_a_respelled_file_reads_like_the_clean_one(name, reader):
    assert read(SAME[name], reader) == (WORDS, LABELS)


@pytest.mark.parametrize("body", [CLEAN, TABBED, "word pos tag\n" + CLEAN])
@pytest.mark.parametrize(
    "title",
    [
        "Corpus\n\n",
        "My corpus\n\n",
        "My own corpus\n",
        "Entities in the news, second edition\nExported 2024-01-01 at noon\n\n",
        "Wort Wortart Etikett\n",
    ],
)
def test_a_title_is_skipped_and_reported(title, body):
    with pytest.warns(FormatWarning, match="title.*line 1"):
        assert read(title + body, read_sequences) == (WORDS, LABELS)


def test_a_title_is_skipped_above_labels_that_are_no_span_tags():
    with pytest.warns(FormatWarning, match="title"):
        words, _ = read("Training data\n\nAda PROPN\nleft VERB\n\nShe PRON\nsang VERB\n")
    assert words == [["Ada", "left"], ["She", "sang"]]


@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize("title", ["Corpus\n", "Corpus 2024\n"])
@pytest.mark.parametrize("line", ["Ada NNP\n", "Ada NNP B-PER\n"])
def test_a_short_title_is_skipped_where_no_other_line_lacks_a_label(title, line, separator):
    with pytest.warns(FormatWarning, match="title.*line 1"):
        assert read(title + line.replace(" ", separator) * 40)[0] == [["Ada"] * 40]


def test_in_a_short_file_it_may_be_a_token_and_is_kept_with_a_warning():
    with pytest.warns(FormatWarning, match="read as a token"):
        assert read("Ada\nleft O\nParis B-LOC\n")[1] == [[None, "O", "B-LOC"]]


def test_tokens_that_look_like_a_header_or_comment_stay_tokens():
    text = "word O\n#tag B-X\n\n# O\nlabel O\n\n#hash I-X\n"
    assert read(text)[0] == [["word", "#tag"], ["#", "label"], ["#hash"]]
    assert read("# #\nof IN\n# SYM\nit PRP\n")[1] == [["#", "IN", "SYM", "PRP"]]
    assert read("# O\n") == ([["#"]], [["O"]])
    assert read("Word tag\nis x\n", header=False)[0] == [["Word", "is"]]


@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize("odd", ["\xa0", "\x85", "\u2028", "\u2029", "\x0b", "\x0c", "\x1c"])
def test_only_spaces_tabs_cr_and_lf_separate(odd, separator):
    words = [odd, f"a{odd}b", f"c{odd}", "d"]
    text = "".join(f"{word}{separator}O\n" for word in words)
    assert read(text, read_sequences) == ([words], [["O"] * 4])


def test_in_a_tabbed_file_spaces_belong_to_the_token():
    text = "New York\tB-LOC\n \tO\nis\tO\nSan Luis Obispo\t\nbig\tO\n"
    words = ["New York", " ", "is", "San Luis Obispo", "big"]
    assert read(text) == ([words], [["B-LOC", "O", "O", None, "O"]])
    assert read("New York\tB-LOC\n") == ([["New York"]], [["B-LOC"]])


def test_an_empty_token_is_reported_with_its_line():
    with pytest.warns(FormatWarning, match="empty token.*line 2"):
        assert read("a\tO\n\tO\nb\tB-X\n")[0] == [["a", "", "b"]]
    with pytest.raises(FormatError, match="line 2"):
        read("a O\n O\nb B-X\n")


@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("Ada B-PER\nleft\nus O\n", ["B-PER", None, "O"]),
        ("Ada\nleft\nus O\nI\n", [None, None, "O", None]),
        ("Ada NNP B-PER\nleft VBD\nus PRP O\n", ["B-PER", None, "O"]),
        ("Ada NNP\nleft VBD\nus PRP O\nin IN\n", [None, None, "O", None]),
        ("a DT det\nthe DT\ncat NN noun\n", ["det", None, "noun"]),
        ("Ada\nleft\n", [None, None]),
    ],
)
def test_an_absent_label_is_missing(text, labels, separator):
    assert read(text.replace(" ", separator))[1] == [labels]


@pytest.mark.parametrize(
    "line", ["left O", "left", "New York XX B-LOC", "in IN NNP O", "a b c d e"]
)
def test_a_line_with_no_sure_reading_is_an_error_with_its_number(line):
    with pytest.raises(FormatError, match=f"line 9: '{line}'"):
        read(CLEAN + line + "\nend NN O\n")


def test_a_first_token_with_a_space_is_not_taken_for_a_title():
    with pytest.warns(FormatWarning, match="line 1: 'New York'"):
        assert read("New York NNP B-LOC\n" + CLEAN)[0][0] == ["New York", *WORDS[0]]


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-16-le", "utf-16-be"])
def test_another_encoding_is_refused_by_name_and_read_when_given(encoding):
    with pytest.raises(FormatError, match=r"line \d.*encoding="):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == (WORDS, LABELS)


def test_a_bad_byte_far_down_has_its_line_number():
    with pytest.raises(FormatError, match="line 100001:"):
        read(b"a O\r\n" * 100_000 + b"\xe9 O\n")


def test_columns_are_chosen_by_number_or_name():
    assert read(CLEAN, columns=[0, 1])[0][1][1] == ("3", "CD")
    assert read(CLEAN, label_column=1)[1][1] == ["#", "CD", "NNP"]
    assert read("w p t\n" + CLEAN, columns="p", label_column="t")[0][1] == ["#", "CD", "NNP"]
    with pytest.raises(FormatError, match=r"no column 5.*label_column=.*0 to 2"):
        read(CLEAN, label_column=5)


def test_annotator_columns_become_dicts():
    text = "Ada B-PER B-PER ?\nleft O ? B-LOC\nus O ? ?\n"
    assert read(text, label_column=slice(2, None))[1] == [[{2: "B-PER"}, {3: "B-LOC"}, None]]
    text = "word\tann\tbob\nAda\t\tB-PER\nleft\tO\n"
    assert read(text, label_column=["ann", "bob"])[1] == [[{"bob": "B-PER"}, {"ann": "O"}]]
    with pytest.warns(FormatWarning, match="several columns"):
        read("Ada B-PER B-PER\nleft O O\n")


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("a B-X ok\nb O ok\nc O no\n", "column 1 looks more like the labels"),
        ("1 a O\n2 b O\n3 c B-X\n", "all numbers"),
        ("\n", "no sequence"),
    ],
)
def test_doubtful_defaults_draw_a_warning(text, doubt):
    with pytest.warns(FormatWarning, match=doubt):
        read(text)


def test_labels_are_as_written_until_asked():
    text = "a B-PER|B-ORG\nb _\nc O\nd B-PER|B-ORG\n"
    with pytest.warns(FormatWarning, match="candidates="):
        assert read(text)[1] == [["B-PER|B-ORG", "_", "O", "B-PER|B-ORG"]]
    [labels] = read(text, candidates="|", missing_label=["_", -1])[1]
    assert labels == [{"B-PER", "B-ORG"}, None, "O", {"B-PER", "B-ORG"}]
    assert labels[0] is not labels[3]


def test_labels_that_differ_only_in_case_draw_a_warning():
    with pytest.warns(FormatWarning, match="case.*line 3.*B-PER.*b-per"):
        assert read("a B-PER\nb O\nc b-per\n")[1] == [["B-PER", "O", "b-per"]]


def conllu(*rows):
    return "".join("\t".join([*row, *"_" * (10 - len(row))]) + "\n" for row in rows)


UD = "# text = del 10 000\n" + conllu(
    ("1-2", "del"),
    ("1", "de", "de", "ADP"),
    ("2", "el", "el", "DET", "_", "Definite=Def|Number=Sing"),
    ("2.1", "gone", "go", "VERB"),
    ("3", "10 000"),
    ("4", "#", "#", "SYM"),
    ("5", "_", "_", "PUNCT"),
)


def test_conllu_skips_ranges_and_empty_nodes():
    words, labels = ["de", "el", "10 000", "#", "_"], ["ADP", "DET", None, "SYM", "PUNCT"]
    assert read(UD + "\n" + UD) == ([words] * 2, [labels] * 2)
    assert read(UD, label_column="feats")[1] == [["_", "Definite=Def|Number=Sing", *"___"]]


def test_conllu_plus_names_its_columns():
    text = "# global.columns = ID FORM NE\n1\tAda\tB-PER\n2\tleft\tO\n"
    assert read(text) == ([["Ada", "left"]], [["B-PER", "O"]])


@pytest.mark.parametrize("line", [conllu(("1", "again")), "6\tshort\n", conllu(("x", "y"))])
def test_a_broken_conllu_line_is_an_error(line):
    with pytest.raises(FormatError, match="line 9"):
        read(UD + line)


@pytest.mark.parametrize("cell", ['"{}"', "no. {}"])
def test_conllu_with_spoilt_ids_is_not_read_as_other_columns(cell):
    rows = [
        (cell.format(1), "a"),
        *((cell.format(i) if '"' in cell else str(i), "b") for i in (2, 3)),
    ]
    with pytest.raises(FormatError, match=r"no CoNLL-U line|should follow"):
        read(conllu(*rows))


def test_crfsuite_weights_and_escapes_follow_its_manual():
    text = "B\tw=a\\:b\tw|p=\\\\\nO\tx:0.5\tx:-2\tbias\n\n\tw=c\n"
    items = [[["w=a:b", "w|p=\\"], {"x": -1.5, "bias": 1.0}], [["w=c"]]]
    assert read(text, read_sequences) == (items, [["B", "O"], [None]])
    with pytest.warns(FormatWarning, match="colon"):
        assert read("N\tu=http://a\tb=1\n", read_sequences)[0] == [[["u=http://a", "b=1"]]]
    with pytest.raises(FormatError, match=r"line 1.*not finite"):
        read("O\tx:1e999\n", read_sequences)


def test_sequences_come_before_the_file_ends():
    class Endless:
        def read(self, size):
            return (CLEAN + "\n").encode() * 500

    assert next(iter_sequences(Endless())) == (WORDS[0], LABELS[0])


def test_limits_are_stated():
    with pytest.raises(FormatError, match=r"line 9.*limit of 16,777,216"):
        read(CLEAN + "x" * (2**24 + 1))
    with pytest.raises(FormatError, match="limit of 65,536 different labels"):
        read("".join(f"w L{i}\n" for i in range(66_000)))


@pytest.mark.parametrize(
    ("content", "message"),
    [(gzip.compress(CLEAN.encode())[:-9], "cut short"), (b"PK\x03\x04", "Excel")],
)
def test_what_is_no_text_is_named(content, message):
    with pytest.raises(FormatError, match=message):
        read(content)


def test_messages_escape_the_users_text():
    with pytest.raises(FormatError) as caught:
        read(CLEAN + "\x1b[31m a b c\n")
    assert str(caught.value).isprintable()


TOKENS = st.text("ab#-_,;\"'|\\:é\xa0\u2028", min_size=1, max_size=3)
SENTENCES = st.lists(
    st.lists(st.tuples(TOKENS, st.sampled_from(["O", "B-X", "I-X"])), min_size=1, max_size=5),
    min_size=1,
    max_size=4,
)


@given(SENTENCES, st.sampled_from([" ", "\t", "  "]), st.sampled_from(["\n", "\r\n", "\r"]))
def test_whatever_is_written_is_read_back(sentences, separator, end):
    text = end.join("".join(f"{w}{separator}{t}{end}" for w, t in rows) for rows in sentences)
    # Lines that all look like "a; O" are a table, unless the format is named.
    like_a_table = any(all(mark in w for rows in sentences for w, _ in rows) for mark in ",;|")
    words, labels = read(text, read_sequences, format="conll" if like_a_table else None)
    assert [list(zip(*pair, strict=True)) for pair in zip(words, labels, strict=True)] == sentences


def test_a_title_without_a_tab_is_no_token_among_rows_with_empty_labels():
    with pytest.warns(FormatWarning, match="title"):
        assert read("My corpus\n" + "Ada\tnoun\nran\t\n" * 4)[0] == [["Ada", "ran"] * 4]

"""Which format a file is taken for, and the formats that have lines of their own kind."""

import contextlib
import io
import zipfile

import pytest

from pslearn.io import FormatError, FormatWarning, read_sequences

pytestmark = pytest.mark.filterwarnings("error::pslearn.io.FormatWarning")

X = [["Ada", "left", "New", "York"], ["Bob", "won"]]
Y = [["B-PER", "O", "B-LOC", "I-LOC"], ["B-PER", "O"]]
DOCCANO = '{"id": 1, "text": "Ada won", "label": %s, "Comments": []}\n'


def read(text, **options):
    return read_sequences(io.BytesIO(text.encode() if isinstance(text, str) else text), **options)


def spelled(token, between, after="\n", before=""):
    rows = (
        [token.format(w=w, t=t, i=i, n=i + 1) for i, (w, t) in enumerate(zip(*pair, strict=True))]
        for pair in zip(X, Y, strict=True)
    )
    return "".join(before + between.join(row) + after for row in rows)


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return file.getvalue()


SAME = {
    "word/tag": spelled("{w}/{t}", " "),
    "word|tag": spelled("{w}|{t}", " "),
    "word|pos|tag": spelled("{w}|NN|{t}", " "),
    "word_tag": spelled("{w}_{t}", " "),
    "word/tag, one a line": spelled("{w}/{t}", "\n", "\n\n"),
    "numbered from 0": spelled("{i} {w} {t}", "\n", "\n\n"),
    "numbered, with chunks": spelled("{n} {w} NN B-NP {t}", "\n", "\n\n"),
    "Universal NER": spelled("{n}\t{w}\t{t}\t-\t-", "\n", "\n\n", "# sent_id = a\n# text = b\n"),
    "numbered, with a header": "id token outer inner\n" + spelled("{n} {w} {t} O", "\n", "\n\n"),
    "MultiNERD": spelled("{i}\t{w}\t{t}", "\n", "\n\n").replace("PER", "PER\tbn:1\tQ1\tA B"),
    "comments with tabs": spelled("{w}\t{t}\tok", "\n", "\n\n", "#\tsource\t[2020]\n").replace(
        "\tok", ""
    ),
    "zip": zipped({"a/x.conll": spelled("{w} {t}", "\n", "\n\n"), "__MACOSX/a/._x": "\0"}),
    "zip of line pairs": zipped(
        {"seq.in": spelled("{w}", " "), "seq.out": spelled("{t}", " "), "label": "a\nb\n"}
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_each_spelling_gives_the_same_sentences(name):
    assert read(SAME[name]) == (X, Y)


@pytest.mark.parametrize(
    ("text", "look"),
    [
        ("Ada left New York.\n", "plain text"),
        ("Ada left Paris\nBob won again\n", "plain text"),
        ("Ada left Paris .\nBob won again .\n" * 9, "plain text"),
        ("It was 1/2 past.\nSee a/b, or c.\nSo, no.\n", "plain text"),
        ("<doc>\n<s>Ada <e>left</e> us</s>\n<s>a b c</s>\n</doc>\n", "XML"),
        ("a,b,c\n1,2,3\n4,5,6\n", "a table"),
        ("[1, 2, 3]\n", "JSON"),
        ("det\tw=the\nnoun\tw=cat\n", "conll and like crfsuite"),
    ],
)
def test_nothing_falls_through_to_a_guess(text, look):
    with pytest.raises(FormatError, match=f"(?=.*looks like.*{look}).*format="):
        read(text)


@pytest.mark.parametrize(
    "text",
    ["the det\ncat noun\n\na det\n", "the\tdet\ncat\tnoun\n", "the DT\ncat NN\n", "a 1\nb 2\n"],
)
def test_columns_of_other_labels_are_still_recognised(text):
    assert read(text) == read(text, format="conll")


def test_a_line_of_the_brown_corpus_may_be_half_punctuation():
    assert read("\tNo/at ``/`` way/nn ./.\n") == (
        [["No", "``", "way", "."]],
        [["at", "``", "nn", "."]],
    )


def test_a_word_without_its_tag_is_an_error():
    with pytest.raises(FormatError, match="line 3: 'lost'"):
        read(SAME["word/tag"] + "a/O lost\n")


def test_line_pairs_must_match(tmp_path):
    (tmp_path / "a.words.txt").write_text(spelled("{w}", " "))
    (tmp_path / "a.tags.txt").write_text(spelled("{t}", " "))
    assert (
        read_sequences(tmp_path / "a.words.txt")
        == read_sequences(tmp_path / "a.tags.txt")
        == (X, Y)
    )
    (tmp_path / "seq.in").write_text("a b\nc\n")
    (tmp_path / "seq.out").write_text("O O\n")
    with pytest.raises(FormatError, match=r"line 2: there are 1 words, and 0 tags in .*seq\.out"):
        read_sequences(tmp_path / "seq.in")


def test_brat_counts_line_ends_as_they_are_and_reports_the_rest(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"Ada\r\nleft\r\nNew York")
    spans = "T1\tPER 0 3\tAda\nT2\tLOC 11 14;15 19\tNew York\nR1\tIn Arg1:T1 Arg2:T2\n"
    (tmp_path / "a.ann").write_text(spans)
    with pytest.warns(FormatWarning) as caught:
        assert read_sequences(tmp_path / "a.ann") == (X[:1], [["B-PER", "O", "B-LOC", "B-LOC"]])
    assert ["gaps" in str(caught[0].message), "relations" in str(caught[1].message)] == [True] * 2
    with pytest.raises(FormatError, match=r"NAME\.txt"):
        read(spans)


def test_a_zip_of_brat_documents():
    files = {
        "a.txt": "Ada",
        "a.ann": "T1\tPER 0 3\tAda\n",
        "b.txt": "No",
        "b.ann": "",
        "x.conf": "[",
    }
    assert read(zipped(files)) == ([["Ada"], ["No"]], [["B-PER"], ["O"]])


WEBANNO = """#FORMAT=WebAnno TSV 3.2
#T_SP=a.pos.POS|PosValue|coarseValue
#T_SP=webanno.custom.Thing|kind
#T_RL=a.Dependency|type|BT_a.pos.POS

#Text=a\\_b c d e
1-1\t0-3\ta\\_b\tNN\t*\tX\\_Y[1]\t_\t_
1-2\t4-5\tc\t_\t_\tX\\_Y[1]\t_\t_
1-3\t6-7\td\tVB\t*\tX\\_Y\t_\t_
1-4\t8-9\te\tNN\t*\t*\t_\t_
"""


def test_webanno_layers_are_chosen_by_name():
    with pytest.raises(FormatError, match=r"label_column=.*Thing\|kind"):
        read(WEBANNO)
    words = [["a_b", *"cde"]]
    assert read(WEBANNO, label_column="Thing") == (words, [["B-X_Y", "I-X_Y", "B-X_Y", None]])
    assert read(WEBANNO, label_column="POS") == (words, [["NN", None, "VB", "NN"]])


def test_doccanos_files_are_its_annotators():
    files = {
        "admin.jsonl": DOCCANO % "[]",
        "w1.jsonl": DOCCANO % '[[0, 3, "PER"]]',
        "w2.jsonl": DOCCANO % '[[0, 3, "ORG"]]',
    }
    with pytest.warns(FormatWarning, match=r"without any span.*admin"):
        _, y = read(zipped(files))
    assert y == [[{"w1": "B-PER", "w2": "B-ORG"}, {"w1": "O", "w2": "O"}]]


def test_archives_have_a_limit_and_do_not_nest():
    with pytest.raises(FormatError, match="inside an archive"):
        read(zipped({"a.zip": SAME["zip"]}))
    data = bytearray(zipped({"a.conll": "a O\n"}))
    size = data.index(b"PK\x01\x02") + 24  # Where the directory declares the unpacked size.
    data[size : size + 4] = (2**30 + 1).to_bytes(4, "little")
    with pytest.raises(FormatError, match="limit of 1,073,741,824 bytes"):
        read(bytes(data))


def test_every_member_of_an_archive_is_read_or_named():
    files = {"d.txt": "Ada", "d.ann": "T1\tPER 0 3\tAda\n", "more.conll": "Bob\tB-PER\n"}
    files |= {"seq.in": "a b\n", "seq.out": "O O\n", "lone.txt": "No spans here"}
    with pytest.warns(FormatWarning) as caught:
        assert read(zipped(files))[0] == [["Ada"], ["Bob"], ["a", "b"]]
    assert "lone.txt" in str(caught[0].message)


def test_a_webanno_document_lists_only_the_layers_that_it_uses():
    top = "#FORMAT=WebAnno TSV 3.3\n#T_SP=a.pos.POS|PosValue\n"
    plain = top + "\n#Text=C:\\\\new\n1-1\t0-6\tC:\\new\tNN\n"
    named = top + "#T_SP=a.NamedEntity|value\n\n#Text=Ada\n1-1\t0-3\tAda\tNNP\tPER\n"
    with pytest.raises(FormatError, match=r"NamedEntity.*label_column=.*POS"):
        read(plain)
    assert read(plain, label_column="NamedEntity") == ([["C:\\new"]], [["O"]])
    assert read(plain, label_column="POS")[1] == [["NN"]]
    with pytest.warns(FormatWarning, match="one after the other"):
        assert read(zipped({"a.tsv": plain, "b.tsv": named}))[1] == [["O"], ["B-PER"]]


@pytest.mark.parametrize(
    ("entities", "groups", "unread"),
    [
        ([], {"sc": [(0, 1), (2, 3)]}, None),
        (None, {"prices": [], "names": [(0, 1), (2, 3)]}, None),
        ([(0, 1), (2, 3)], {"same": [(0, 1)], "verbs": [(1, 2)]}, "'ents'.*\\['verbs'\\]"),
        (None, {"names": [(0, 1), (2, 3)], "verbs": [(1, 2)]}, "'names'.*verbs"),
    ],
)
def test_a_docbins_spans_are_read_or_named(entities, groups, unread):
    spacy = pytest.importorskip("spacy")
    document = spacy.tokens.Doc(spacy.vocab.Vocab(), ["Mara", "left", "Lima"])
    if entities is not None:
        document.ents = [spacy.tokens.Span(document, *ends, "X") for ends in entities]
    for key, group in groups.items():
        document.spans[key] = [spacy.tokens.Span(document, *ends, "X") for ends in group]
    with pytest.warns(FormatWarning, match=unread) if unread else contextlib.nullcontext():
        assert read(spacy.tokens.DocBin(docs=[document]).to_bytes())[1] == [["B-X", "O", "B-X"]]


def test_a_python_file_is_parsed_and_never_run(tmp_path):
    pair = "('Ada won', {'entities': [(0, 3, 'PER')]}),  # one (\n"
    assert read(f"# data\nTRAIN_DATA = [\n{pair}]\n") == ([["Ada", "won"]], [["B-PER", "O"]])
    for code in (f"[{pair}(open({str(tmp_path / 'ran')!r}, 'w'), {{}})]", f"[{pair}]\nimport os"):
        with pytest.raises(FormatError, match=r"line [23]"):
            read(code)
    assert not list(tmp_path.iterdir())

import json

from toy_text import corpus

from pslearn.cli import main


def test_a_wrong_label_is_listed_with_its_file_and_line(tmp_path, capsys):
    X, y = corpus(100)
    X[70][:2], y[70][:2] = ["=1+1\x1b", "today"], ["O", "B-PER"]
    paths = [tmp_path / "first.conll", tmp_path / "second.conll"]
    for path, part in zip(paths, (slice(50), slice(50, None)), strict=True):
        pairs = zip(X[part], y[part], strict=True)
        blocks = ["\n".join(map("{} {}".format, words, tags)) for words, tags in pairs]
        path.write_text("-DOCSTART- O\n\n" + "\n\n\n".join(blocks))

    assert main(["suspects", *map(str, paths), "-n", "3", "--json"]) == 0
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    (row,) = [row for row in rows if row["token"] == "today" and row["label"] == "B-PER"]
    assert (row["file"], row["guess"], len(rows)) == (str(paths[1]), "O", 3)
    assert paths[1].read_text().split("\n")[row["line"] - 1] == "today B-PER"

    assert main(["suspects", *map(str, paths), "-n", "3"]) == 0
    header, *lines = capsys.readouterr().out.splitlines()
    assert header.split("\t") == list(row) and len(lines) == 3
    assert not any("\x1b" in line or "\t=" in line for line in lines)

import io
import json

import numpy as np
import pandas as pd
import pytest

from pslearn.cli import main
from pslearn.signals import labels_from_intervals, read_recording

RATE, N = 10, 1920
TRUTH = np.array(["still", "=shake"])[np.arange(N) // 160 % 2]
SECONDS = np.arange(N) / RATE
CLOCK = pd.Timestamp("2024-03-01 23:59", tz="UTC") + pd.to_timedelta(SECONDS, unit="s")


def samples(seed):
    noise = np.random.default_rng(seed).normal(size=(N, 2)).round(2)
    return pd.DataFrame(noise * np.where(TRUTH == "still", 1, 8)[:, None], columns=["x", "y"])


def intervals(times):
    ends = [*times[160::160], times[-1]]
    return pd.DataFrame({"start": times[::160], "end": ends, "label": TRUTH[::160]})


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(command.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("times", [None, SECONDS + 1.7e9, CLOCK], ids=["rate", "unix", "dates"])
def test_a_model_learns_from_intervals_and_writes_intervals(run, times):
    for seed, name in enumerate(["old.csv", "new.csv"]):
        table = samples(seed) if times is None else samples(seed).assign(Timestamp=times)
        table.iloc[:, :: 1 - 2 * seed].to_csv(name)  # The new file has its columns reversed.
    flag, times = ("--rate 10", SECONDS) if times is None else ("", times)
    intervals(times).to_csv("labels.csv", index=False)
    said = run(f"train old.csv --intervals labels.csv -o model.psl {flag}").err
    assert "channels: x, y\n" in said and "one for every 5 samples" in said
    run("tag model.psl new.csv -o found.csv")
    found = np.array(labels_from_intervals("found.csv", times=times))
    assert np.mean(found == np.char.replace(TRUTH, "=", "'=")) > 0.95
    first = json.loads(run("tag model.psl new.csv --json").out.splitlines()[1])
    assert first["label"] == "=shake" and 0.5 < first["confidence"] <= 1


def test_the_gaps_of_a_label_track_can_be_a_background_that_is_not_written(run):
    samples(0).to_csv("old.csv", index=False, header=False)
    intervals(SECONDS)[1::2].to_csv("track.txt", sep="\t", index=False, header=False)
    run("train old.csv --intervals track.txt --rate 10 --background none --hop 10 -o model.psl")
    found = pd.read_csv(io.StringIO(run("tag model.psl old.csv").out))
    assert len(found) == 6 and np.allclose(found.start, SECONDS[160::320], atol=1)
    samples(0).assign(t=SECONDS * 2).to_csv("slow.csv", index=False)
    assert "need one rate" in run("tag model.psl slow.csv", 1).err
    assert "overwrite an input" in run("tag model.psl old.csv -o old.csv", 1).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("plain.csv --intervals labels.csv", "--rate"),
        ("plain.csv plain.csv --intervals labels.csv --rate 10", "one for each"),
        ("plain.csv --rate 10", "give their labels with --intervals"),
        ("plain.csv --intervals labels.csv --rate 10 --encoder x", "--encoder does not go"),
        ("plain.csv --intervals labels.csv --rate 10 --columns x,z", "one column 'z'"),
        ("plain.csv --intervals labels.csv --rate 100", "lies outside the recording"),
        ("milliseconds.csv --intervals labels.csv", "unit"),
    ],
)
def test_a_training_that_cannot_be_right_is_refused(run, flags, message):
    samples(0).to_csv("plain.csv", index=False)
    samples(0).assign(time_ms=SECONDS * 1000).to_csv("milliseconds.csv", index=False)
    intervals(SECONDS).to_csv("labels.csv", index=False)
    assert message in run(f"train {flags} -o model.psl", 1).err


@pytest.mark.parametrize(
    "text",
    [
        "time,x,y,note\n,-,-,\n0,1.5,2,fine\n0.5,,3,\n1,−4,5,\n",
        "Logger 7;;\n\nTime (s);x;y;\ns;m/s;m/s;\n0;1,5;2;\n0,5;NA;3;\n;;;\n1;-4;5;\n",
        '"date","x","y"\n"1","2024-03-01 00:00:00",1.5,2\n"2","2024-03-01 00:00:00.5",NaN,3\n'
        '"3","2024-03-01 00:00:01",-4,5\n',
        "x\ty\tactivity\tzeit\n1.5\t2\t1\t0:00:00\n?\t3\t1\t0:00:00.5\n-4\t5\t2\t0:00:01\n",
    ],
)
def test_a_table_of_samples_as_people_save_it_gives_the_same_recording(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    found = read_recording(str(tmp_path / "a.csv"))
    assert found.channels == ["x", "y"] and found.rate(None) == 2
    np.testing.assert_array_equal(found.values, [[1.5, 2], [np.nan, 3], [-4, 5]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n3,oops\n4,5\n", "line 3 has 'oops' in the column 'y'"),
        ("x,y\n1,2\n3\n4,5\n", "line 3 has 1 cells"),
        ("t,x\n0,2\n2,3\n1,5\n", "line 4 is 1, after 2"),
        ("x;y\n1,250;2\n7;3\n", "decimals or thousands"),
        ("time,x\n01/02/2024 10:00,1\n01/02/2024 10:01,2\n", "two ways"),
        ("word,tag\nAda,PER\n", "rows of numbers"),
        ("", "rows of numbers"),
    ],
)
def test_a_bad_table_of_samples_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_recording(str(tmp_path / "a.csv"))

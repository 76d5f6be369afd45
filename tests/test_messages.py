"""Errors and warnings name a parameter as their reader would write it."""

import pickle
import warnings

import pytest

from pslearn._common import message_of, param, warn, wording
from pslearn.cli._terminal import with_flags


@pytest.mark.parametrize(
    ("message", "python", "command_line"),
    [
        (param("label_column"), "label_column=", "--label-column"),
        (param("format", "csv"), "format='csv'", "--format csv"),
        (param("candidates", "|"), "candidates='|'", "--candidates '|'"),
        (param("missing_label", -100), "missing_label=-100", "--missing-label=-100"),
        (param("columns", 0), "columns=0", "--columns 0"),
        (param("header", False), "header=False", "--no-header"),
        (param("durations", True), "durations=True", "--durations"),
        (param("n_jobs", python="n_jobs"), "n_jobs", "--threads"),
        (param("annotation", "crowd", python="Crowd()"), "Crowd()", "--annotation crowd"),
        (wording("; pass sample_weight"), "; pass sample_weight", ""),
    ],
)
def test_each_interface_has_its_spelling(message, python, command_line):
    error = pickle.loads(pickle.dumps(ValueError("set " + message + ".")))
    assert str(error) == f"set {python}."
    assert with_flags(error) == f"set {command_line}."
    assert with_flags(ValueError("a.txt: " + message_of(error))) == f"a.txt: set {command_line}."


def test_a_warning_keeps_its_parameters():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn("check " + param("encoding"))
    assert with_flags(caught[0].message) == "check --encoding"


def test_the_users_own_text_is_left_alone():
    error = ValueError("max_iter.txt has 'format=x'; set " + param("format"))
    assert with_flags(error) == "max_iter.txt has 'format=x'; set --format"

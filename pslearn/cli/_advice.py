"""The library's messages as the command line says them: with flags in the place of Python."""

import re

_PARAMETER = re.compile(
    r"(?<!-)\b(?:(columns|labels|encoding|format|delimiter|candidates|annotation|validation"
    r"|solver|loss|surrogate|alpha|templates|checkpoint)(?==)"
    r"|(?:label|sentence)_column|label_names|missing_label|min_count|hash_size|max_iter|max_time)"
)
# Advice that only Python can follow, and what to say in its place.
_REWORDED = [
    (r"annotation=Crowd\(\)((, | or )\w+\(\))*", "--annotation crowd"),
    (r"annotation=Unmarked\(recall\)", "--annotation unmarked:RECALL"),
    (r"Unmarked\(recall='auto'\)", "--annotation unmarked:auto"),
    (r"pass them as fit\(X, y, validation=\(X_dev, y_dev\)\)", "give them with --validation FILE"),
    (r"validation=\(X, y\) in fit", "--validation FILE"),
    (r", or missing_label=\[\] if it is a class", ""),
    (r"such as Not\('cat'\)\..*", 'such as {"not": "cat"}, in a JSON file.'),
    (r"; pass sample_weight to fit", ""),
    (r"; use read_arff", "; it trains a classifier, and cannot be converted"),
    (r"Use another loss, or durations=False", "Use another loss, or drop --durations"),
    (r"header=False", "--no-header"),
    (r"(?<=only )format=json", "--to json"),
]


def with_flags(message: str) -> str:
    for python, flags in _REWORDED:
        message = re.sub(python, flags, message)
    message = _PARAMETER.sub(lambda found: "--" + found[0].replace("_", "-"), message)
    return re.sub(r"(--[a-z-]+)=(?=[\s,;)?]|$)", r"\1", message).replace("\n", " ")

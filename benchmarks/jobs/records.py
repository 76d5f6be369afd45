"""Fields from records without positions, beside CRFsuite and the glue that it needs."""

import re
import unicodedata
import warnings
from collections import Counter
from difflib import SequenceMatcher

import numpy as np

from benchmarks import crfsuite
from benchmarks.harness import Row, job
from benchmarks.jobs.constraints import SECTION, json_lines

MONTH = "(?:JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)"
DATE = rf"\d\d?[ /-]{MONTH}[ /-]\d{{2,4}}|\d{{1,4}}[./-]\d\d?[./-]\d{{2,4}}\b"
TOKEN = DATE + r"|\d+(?:[.,:/-]\d+)*|[¼-¾⅐-⅞]|[^\W\d¼-¾⅐-⅞]+|\S"
AMOUNT = r"[\d,]*\.\d\d?"
SETTINGS = {
    "receipts": {"c1": 0.1, "c2": 0.1, "max_iterations": 100},
    "ingredients": {"c1": 0.1, "c2": 0.3, "max_iterations": 100},
}


def plain(name, value):
    value = "".join(value.split())
    return re.sub(r"^(RM|\$)", "", value) if name == "total" else value


def fields_right(records, found):
    pairs = zip(records, found, strict=True)
    right = [
        plain(name, str(own.get(name, ""))) == plain(name, value)
        for record, own in pairs
        for name, value in record["fields"].items()
    ]
    return {"right": 100 * np.mean(right)}


def split_records(name, quick):
    """Every fifth record is the test, from the first."""
    file = "sroie/receipts" if name == "receipts" else "ingredients-bbc/labelled"
    records = json_lines(f"{file}.jsonl.gz")[: 30 if quick else None]
    return [record for k, record in enumerate(records) if k % 5], records[::5]


def our_fields(name, seed, quick):
    from pslearn import SequenceTagger
    from pslearn.annotation import Fields
    from pslearn.layout import Page

    def read(records):
        return [
            r["text"] if "text" in r else Page.from_lines(r["lines"], r["boxes"]) for r in records
        ]

    train, test = split_records(name, quick)
    with warnings.catch_warnings(action="ignore"):  # of the values that are not in their texts
        tagger = SequenceTagger(random_state=seed).fit(
            read(train), [Fields(r["fields"]) for r in train]
        )
    return fields_right(test, tagger.predict_fields(read(test)))


def receipt_items(receipt):
    """The words, row by row, and their features."""
    rows, (width, height) = [], np.max(receipt["boxes"], axis=0)[2:]
    lines = zip(receipt["boxes"], receipt["lines"], strict=True)
    for box, line in sorted(lines, key=lambda pair: pair[0][1] + pair[0][3]):
        if not rows or box[1] + box[3] > 2 * rows[-1][0][0][3] - (box[3] - box[1]) / 2:
            rows.append([])
        rows[-1].append((box, re.findall(TOKEN, line)))
    texts = [[word for _, line in sorted(row) for word in line] for row in rows]
    keys = [["^"], *([word for word in text if word.isalpha()] for text in texts), ["$"]]
    words = [word for text in texts for word in text]
    amounts = Counter(word for word in words if re.fullmatch(AMOUNT, word))
    ranked = sorted(amounts, key=lambda word: -float(word.replace(",", "")))
    layout = []
    for k, row in enumerate(rows):
        around = [f"key[{i}]={word}" for i in (-1, 0, 1) for word in keys[k + 1 + i]]
        for box, line in sorted(row):
            place = [f"row={min(k, 12)}", f"x={10 * box[0] // width}", f"y={10 * box[1] // height}"]
            for t, word in enumerate(line):
                own = [*place, *around]
                if word in amounts:
                    own += [f"rank={min(ranked.index(word), 5)}", f"count={min(amounts[word], 5)}"]
                    own = [f"amount,{feature}" for feature in own]
                own += ["date"] * bool(re.fullmatch(DATE, word))
                if t == 0:
                    own += ["first", *(f"first,{feature}" for feature in own)]
                layout.append(own + ["last"] * (t == len(line) - 1))
    return words, [a + b for a, b in zip(crfsuite.word_features(words), layout, strict=True)]


def receipt_places(words, fields):
    """Each exact place of a value, or else the stretch of words that is most like it.

    A total is marked only after the word TOTAL, if it comes there.
    """
    words = [word.replace(" ", "") for word in words]
    text, starts = "".join(words), np.cumsum([0, *map(len, words)]).tolist()
    for field, value in fields.items():
        value = plain(field, value)
        exact = [
            (field, starts.index(match.start()), starts.index(match.end()))
            for match in re.finditer(re.escape(value), text)
            if value and match.start() in starts and match.end() in starts
        ]
        if field == "total":
            before = {place: "".join(words[: place[1]][-8:]) for place in exact}
            exact = [place for place in exact if "TOTAL" in before[place]] or exact
        yield from exact
        if not exact and field in ("company", "address"):
            at, offset, _ = SequenceMatcher(None, text, value, False).find_longest_match()
            a, b = np.searchsorted(starts, [at - offset, at - offset + len(value)]).tolist()
            likeness, a, b = max(
                (SequenceMatcher(None, "".join(words[i:j]), value).ratio(), i, j)
                for i in range(max(a - 3, 0), a + 3)
                for j in range(b - 3, b + 3)
            )
            if likeness > 0.7:
                yield field, a, min(b, len(words))


def receipt_fields(words, labels, marginal):
    """The likeliest value of each field. The places of one amount add up."""
    found, totals = {}, Counter()
    for t, word in enumerate(words):
        if re.fullmatch(AMOUNT, word):
            totals[word] += marginal("B-total", t)
    found["date"] = words[max(range(len(words)), key=lambda t: marginal("B-date", t))]
    for field in "company", "address":
        start = max(range(len(words)), key=lambda t: marginal(f"B-{field}", t))
        end = start + 1
        while end < len(words) and marginal(f"I-{field}", end) > marginal(f"B-{field}", start) / 2:
            end += 1
        found[field] = "".join(words[start:end])
    return found | {"total": max(totals, key=totals.get, default="")}


def recipe_items(line):
    words = re.findall(TOKEN, line["text"])
    items = crfsuite.word_features(words)
    for t, own in enumerate(items):
        before = words[:t]
        own += [f"at={min(t, 8)}", f"commas={min(before.count(','), 2)}"]
        own += [f"bracket={before.count('(') > before.count(')')}"]
    return words, items


def recipe_places(words, fields):
    """Word by word, despite the records' singulars and their way of writing fractions."""

    def key(word):
        word = re.sub(r"#(\d+)\$", r"\1/", unicodedata.normalize("NFKC", word).replace("⁄", "/"))
        return re.sub(r"(?<=..)(ves|f|ies|y|es|e|s)$", "", word.lower())

    keys = list(map(key, words))
    for field, value in sorted(fields.items(), key=lambda pair: -len(pair[1])):
        wanted = list(map(key, re.findall(rf"#\d+\$\d+|{TOKEN}", value)))
        for at, _, n in SequenceMatcher(None, keys, wanted).get_matching_blocks()[:-1]:
            keys[at : at + n] = [None] * n
            yield field, at, at + n


def recipe_fields(words, labels, marginal):
    found = {}
    for word, label in zip(words, labels, strict=True):
        found[label[2:]] = found.get(label[2:], "") + word
    return found


GLUE = {
    "receipts": (receipt_items, receipt_places, receipt_fields),
    "ingredients": (recipe_items, recipe_places, recipe_fields),
}


def glued_fields(name, quick):
    items_of, places_of, fields_of = GLUE[name]
    train, test = split_records(name, quick)
    X, y = [], []
    for record in train:
        words, items = items_of(record)
        X.append(items)
        y.append(["O"] * len(words))
        for field, a, b in places_of(words, record["fields"]):
            y[-1][a:b] = [f"B-{field}"] + [f"I-{field}"] * (b - a - 1)
    with crfsuite.model_file() as path:
        tagger = crfsuite.train(X, y, path, "lbfgs", SETTINGS[name])
        read = map(items_of, test)
        found = [fields_of(words, tagger.tag(items), tagger.marginal) for words, items in read]
        tagger.close()
    return fields_right(test, found)


@job(SECTION, "Fields from records", data=["sroie", "ingredients-bbc"])
def records(bench):
    """`SequenceTagger()` on `Fields`, with `Page.from_lines` for the receipts, and
    `predict_fields`. Every fifth record is the test. A field is right if it equals the record's but
    for spaces, and a total's currency sign. So a value that the OCR misread, or that the record
    normalised, is always wrong.

    The peer is CRFsuite with glue that was written for each set, and tuned on a part of its
    training records. For receipts, that is patterns for dates and amounts, layout features, near
    matches, a total that follows the word TOTAL, and each field's likeliest value. For recipes, it
    is a match word by word that knows the records' singulars and fractions.

    The test has only 63 receipts. On the 126 that its glue was tuned on, the peer was two points
    ahead."""
    for name in "receipts", "ingredients":
        ours = bench.seeds(our_fields, name=name, quick=bench.quick, count=5)["right"]
        peer = bench.run(glued_fields, name=name, quick=bench.quick, peer="pycrfsuite")["right"]
        yield Row(f"{name.capitalize()}: fields right", ours, {"CRFsuite and glue": peer}, "%")

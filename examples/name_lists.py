"""From raw text and two name lists to a tagger, with no labels.

    python examples/name_lists.py [TEXT PEOPLE PLACES]

TEXT has one sentence a line, and each list has one name a line. Without them, the example makes up
some news in which the lists know about half of the names.
"""

import random
import sys
from pathlib import Path

from pslearn import SequenceTagger
from pslearn.io import tokenize
from pslearn.rules import Names, report

FRAMES = [
    "Mayor {person} opened a school in {place} on Monday.",
    "The talks in {place} ended early, said {person}.",
    "A train from {place} to {place} was late again.",
    "Coach {person} praised the young team.",
    "Prices rose in {place}, according to {person}.",
    "Last week, Dr. {person} flew to {place}.",
]


def made_up() -> tuple[list[str], list[str], list[str]]:
    rng = random.Random(0)

    def name() -> str:
        return "".join(rng.choice("bdklmnrstv") + rng.choice("aeiou") for _ in range(3)).title()

    people, places = [f"{name()} {name()}" for _ in range(300)], [name() for _ in range(300)]
    lines = []
    for frame in rng.choices(FRAMES, k=1000):
        first = frame.replace("{place}", rng.choice(places), 1)
        lines.append(first.format(person=rng.choice(people), place=rng.choice(places)))
    return lines, people[:180], places[:180]


def main(paths: list[str]) -> None:
    files = [Path(path).read_text("utf-8-sig").splitlines() for path in paths]
    lines, people, places = files or made_up()
    sentences = [[line[start:end] for start, end in tokenize(line)] for line in lines]
    rules = {"people": Names(people, "PER"), "places": Names(places, "LOC")}
    print(report(rules, sentences))

    tagger = SequenceTagger(rules=rules).fit(sentences)
    shown = lines[:5] if files else ["Mayor Amara Okafor opened a school in Tromso on Monday."]
    for line, spans in zip(shown, tagger.predict_spans(shown), strict=True):
        print(f"\n{line}")
        for span in spans:
            listed = "on a list" if span.text in {*people, *places} else "found by the model"
            print(f"  {span.label}  {span.text}  ({listed})")


if __name__ == "__main__":
    if len(sys.argv) not in (1, 4):
        sys.exit(__doc__)
    main(sys.argv[1:])

"""pslearn evaluate: score a model on the labels that a file has."""

import warnings
from argparse import Namespace
from collections import Counter
from typing import Any

from pslearn import metrics
from pslearn._model import Tagging
from pslearn._text import Span, schemes
from pslearn.cli import _arff_commands, _record_commands
from pslearn.cli._input import OUTER, Input
from pslearn.cli._model import BATCH_TOKENS, check_file, check_items, load_model
from pslearn.cli._summary import InputSummary
from pslearn.cli._terminal import as_json
from pslearn.io import convert_scheme, is_crowd, layers, show


def run(arguments: Namespace) -> None:
    model, notes = load_model(arguments)
    classes = model.classes_.tolist()
    with Input(arguments.file, arguments, notes, classes, plain_text=False) as file:
        check_file(model, file)
        if _record_commands.holds_records(file):
            _record_commands.evaluate(model, file, arguments)
            return
        totals, report = (_arff_commands.evaluate if file.format == "arff" else _sequences)(
            model, file
        )
    if arguments.json:
        scores = {name: getattr(report.micro, name) for name in ("precision", "recall", "f1")}
        classes = {str(name): each._asdict() for name, each in report.classes.items()}
        print(as_json(totals | scores | {"macro_f1": report.macro.f1, "classes": classes}))
        return
    print(report, end="\n\n")
    counts = [f"{n:,} {name}" for name, n in totals.items() if isinstance(n, int)]
    unit = f"; the table counts {totals['unit']}s" if "unit" in totals else ""
    print(f"accuracy {totals['accuracy']:.4f} ({', '.join(counts)}){unit}")


def _sequences(model: Tagging, file: Input) -> tuple[dict[str, Any], metrics.Report]:
    summary, size = InputSummary(), 0
    truth: list[Any] = []
    nested: list[list[Span]] = []
    predicted: list[Any] = []
    batch: list[Any] = []
    for record in summary.counted(file.records()):
        check_items(model, file, record)
        truth.append(record.labels)
        nested.append(layers(record)[1])
        batch.append(record.items)
        size += len(record.items)
        if size >= BATCH_TOKENS:
            predicted += model.predict(batch)
            batch, size = [], 0
    predicted += model.predict(batch) if batch else []
    file.source.dismiss(OUTER)  # The other spans count too.
    facts = summary.facts()
    if not facts["labelled"]:
        raise ValueError(f"there is no label in {file.source.name}; see --label-column")
    if summary.annotators:
        warnings.warn("there are several annotators; scoring against their majority", stacklevel=1)
        truth = [list(map(_majority, labels)) for labels in truth]
    classes = model.classes_.tolist()
    if not any(isinstance(label, str) for label in classes):
        # A column file spells the integer 3 as "3".
        spelled = {str(label): label for label in classes}
        truth = [[spelled.get(x, x) if isinstance(x, str) else x for x in row] for row in truth]
    if model.scheme_ and facts["scheme"] not in (None, model.scheme_):
        note = f"the file's {facts['scheme']} tags are converted to the model's {model.scheme_}"
        warnings.warn(note, stacklevel=1)
        truth = convert_scheme(truth, model.scheme_, source=facts["scheme"])
    elif unknown := sorted(facts["classes"].keys() - set(map(str, classes))):
        warnings.warn(f"the model was not trained on the labels {show(unknown)}", stacklevel=1)
    missing: dict[str, Any] = {"missing_label": list(model.model.codebook.missing) or None}
    spans = schemes.look_like_tags({*classes, *summary.classes} - {None})
    if spans:
        report = metrics.span_report(truth, predicted, nested=nested, **missing)
    else:
        report = metrics.class_report(truth, predicted, **missing)
    totals = {name: facts[name] for name in ("sequences", "tokens", "labelled")}
    accuracy = metrics.accuracy(truth, predicted, **missing)
    return totals | {"accuracy": accuracy, "unit": "span" if spans else "token"}, report


def _majority(label: Any) -> Any:
    """The label with the most votes, or the set of those that tie."""
    if not is_crowd(label):
        return label
    votes = Counter(
        each for said in label.values() for each in (said if isinstance(said, set) else [said])
    )
    best = {each for each, count in votes.items() if count == max(votes.values())}
    return best if len(best) > 1 else best.pop()

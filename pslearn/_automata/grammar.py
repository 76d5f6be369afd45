"""From a regular expression over labels to its automaton: Thompson's construction, then subsets."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from pslearn._automata.automaton import Automaton

MAX_STATES = 10_000
MAX_DEPTH = 50  # of brackets
_MAX_WORK = 100 * MAX_STATES  # visits to states; about a second
_TOKEN = r"""(?x) (?P<sign>[()|?*+]) | (?P<count>\{[^{}]*\}) | "(?P<double>[^"]*)"
    | '(?P<single>[^']*)' | (?P<bare>[^\s()|?*+{}"'][^\s()|?*+{}]*) | (?P<stray>\S)"""
_REPEATS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_END = 0  # the accepting state of the non-deterministic automaton


class _Repeat(NamedTuple):
    """A label, or a choice between sequences, from `least` to `most` times."""

    body: "int | list[list[_Repeat]]"
    least: int
    most: int | None
    place: int


def check_grammar(grammar: str) -> None:
    """Refuse what can be refused before the labels are known."""
    tokens = re.finditer(_TOKEN, grammar if isinstance(grammar, str) else "")
    names = (t[t.lastgroup] for t in tokens if t.lastgroup in ("bare", "single", "double"))
    compile_grammar(grammar, list(dict.fromkeys(names)))


def compile_grammar(grammar: str, labels: Sequence[object]) -> Automaton:
    """The automaton over ``labels``, each of which the grammar writes as ``str(label)``."""
    if not isinstance(grammar, str):
        raise ValueError(
            f"grammar must be a string, such as 'sit+ (walk{{20,}} sit+)*', got {grammar!r:.80}"
        )
    compiler = _Compiler(grammar, [str(label) for label in labels])
    return compiler.subsets(compiler.build(_Repeat(compiler.choice(0), 1, 1, 0), _END))


class _Compiler:
    def __init__(self, text: str, names: list[str]) -> None:
        self.text, self.names, self.counts_of = text, names, Counter(names)
        self.numbers = {name: k for k, name in enumerate(names)}
        self.tokens = re.finditer(_TOKEN, text)
        self.token = next(self.tokens, None)
        self.labels = [-1]  # what each state reads; -1 is nothing
        self.successors: list[list[int]] = [[]]
        self.n_reading = self.work = 0

    def refuse(self, problem: str, place: int | None = None) -> NoReturn:
        if place is None:
            place = self.token.start() if self.token else len(self.text)
        start = max(place - 40, 0)
        shown = "".join(c if c.isprintable() else " " for c in self.text[start : place + 40])
        raise ValueError(
            f"In grammar, at character {place + 1}: {problem}.\n  {shown}\n"
            f"  {' ' * (place - start)}^"
        )

    def take(self, sign: str) -> bool:
        found = self.token is not None and self.token["sign"] == sign
        if found:
            self.token = next(self.tokens, None)
        return found

    def choice(self, depth: int) -> list[list[_Repeat]]:
        options: list[list[_Repeat]] = []
        while not options or self.take("|"):
            options.append([self.repeat(depth)])
            while self.token and self.token["sign"] not in ("|", ")"):
                options[-1].append(self.repeat(depth))
        if self.token and not depth:
            self.refuse("this bracket closes nothing")
        return options

    def repeat(self, depth: int) -> _Repeat:
        place = self.token.start() if self.token else 0
        body: int | list[list[_Repeat]]
        if self.take("("):
            if depth == MAX_DEPTH:
                self.refuse(f"brackets are nested over {MAX_DEPTH} deep", place)
            body = self.choice(depth + 1)
            if not self.take(")"):
                self.refuse("this bracket is never closed", place)
        else:
            body = self.label()
        self.spend(10, place)
        token = self.token
        if token is None or not (token["count"] or token["sign"] in _REPEATS):
            return _Repeat(body, 1, 1, place)
        least, most = self.counts(token["count"]) if token["count"] else _REPEATS[token["sign"]]
        self.token = next(self.tokens, None)
        return _Repeat(body, least, most, token.start())

    def label(self) -> int:
        token = self.token
        if token is None or token["sign"] or token["count"]:
            self.refuse("a label or an opening bracket should come here")
        if token["stray"]:
            self.refuse(f"this {token['stray']} has no partner. Put such a label in quotes")
        name = token[token.lastgroup or 0]
        if self.counts_of[name] != 1:
            listed = ", ".join(map(repr, self.names[:20])) + ", ..." * (len(self.names) > 20)
            problem = "stands for several labels" if name in self.names else "is not a label"
            self.refuse(f"{name!r:.80} {problem}. The labels are {listed}; spaces separate them")
        self.token = next(self.tokens, None)
        return self.numbers[name]

    def counts(self, text: str) -> tuple[int, int | None]:
        found = re.fullmatch(r"\{\s*([0-9]{0,9})\s*(?:(,)\s*([0-9]{0,9})\s*)?\}", text)
        if found is None or not (found[1] or found[3]):
            self.refuse("write a count as {3}, {3,}, {,5} or {3,5}")
        least = int(found[1] or 0)
        most = least if not found[2] else int(found[3]) if found[3] else None
        if most is not None and most < least:
            self.refuse("the first count is above the second")
        return least, most

    def spend(self, work: int, place: int) -> None:
        self.work += work
        if self.work > _MAX_WORK or self.n_reading > MAX_STATES:
            self.refuse(
                f"the grammar is too large; the limit is {MAX_STATES:,} states. Lower its counts",
                place,
            )

    def state(self, label: int, successors: list[int]) -> int:
        self.labels.append(label)
        self.successors.append(successors)
        self.n_reading += label >= 0
        return len(self.labels) - 1

    def build(self, repeat: _Repeat, after: int) -> int:
        """The state that reads ``repeat`` and then goes on from ``after``."""
        state, least = after, repeat.least
        if repeat.most is None:
            loop = self.state(-1, [after])
            self.successors[loop].append(again := self.once(repeat, loop))
            state, least = (again, least - 1) if least else (loop, 0)
        else:
            for _ in range(repeat.most - least):
                state = self.state(-1, [after, self.once(repeat, state)])
        for _ in range(least):
            state = self.once(repeat, state)
        return state

    def once(self, repeat: _Repeat, after: int) -> int:
        self.spend(10, repeat.place)
        if isinstance(repeat.body, int):
            return self.state(repeat.body, [after])
        starts = []
        for option in repeat.body:
            starts.append(after)
            for item in reversed(option):
                starts[-1] = self.build(item, starts[-1])
        return self.state(-1, starts)

    def closure(self, states: list[int]) -> frozenset[int]:
        """The states that read a label, or accept, and are reached from these without one."""
        seen, pending = set(states), list(states)
        for state in pending:
            if self.labels[state] < 0:
                pending += [s for s in self.successors[state] if s not in seen]
                seen.update(self.successors[state])
        self.spend(len(pending), 0)
        return frozenset(state for state in seen if self.labels[state] >= 0 or state == _END)

    def subsets(self, start: int) -> Automaton:
        subsets = [self.closure([start])]
        numbers, edges = {subsets[0]: 0}, []
        for source, subset in enumerate(subsets):
            onward: dict[int, list[int]] = {}
            for state in sorted(subset - {_END}):
                onward.setdefault(self.labels[state], []).extend(self.successors[state])
            for label, states in onward.items():
                if (target := self.closure(states)) not in numbers:
                    numbers[target] = self.n_reading = len(subsets)
                    subsets.append(target)
                edges.append((source, label, numbers[target]))
        steps = np.full((len(subsets), len(self.names)), -1, np.int32)
        sources, labels, targets = np.array(edges, np.int32).reshape(-1, 3).T
        steps[sources, labels] = targets
        return Automaton(steps, np.array([_END in subset for subset in subsets]))

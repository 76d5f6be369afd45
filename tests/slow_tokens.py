"""The tokenizer, said with a regular expression and lists."""

import functools
import re
import unicodedata
from itertools import chain, pairwise

UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff"
)


@functools.cache
def _pattern():
    codes = chain(range(0x300, 0x1F000), range(0xE0100, 0xE01F0))
    marks = "".join(chr(code) for code in codes if unicodedata.category(chr(code))[0] == "M")
    attached = rf"[{marks}\u200c\u200d\u00ad\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"
    letter = rf"[^\W{UNSPACED}]"
    return re.compile(
        rf"""
          (?:https?://|www\.)[!#-;=?-~]{{0,2000}}[A-Za-z0-9/]    # web address
        | [A-Za-z0-9][A-Za-z0-9._+-]{{0,63}}+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++
        | (?:[A-Za-z]\.){{2,8}}(?!\w)                            # U.S.
        | \d++(?:[.,:]\d++)++                                    # 3.5, 1,000, 10:30
        | (?<=\w)['’](?i:s|re|ve|ll|d|m|t)(?!\w)                 # the 's of Ada's
        | {letter}++(?:{attached}++{letter}*+)*+
        | \.{{2,}}+ | -{{2,}}+
        | [\U0001f1e6-\U0001f1ff]{{2}}                           # a flag
        | [^\s\u200b\ufeff](?:\u200d[^\w\s]|{attached})*+
        """,
        re.VERBOSE,
    )


def offsets(tokenizer, text):
    if tokenizer.unit != "pieces":
        unit = r"\S" if tokenizer.unit == "characters" else r"\S+"
        return [match.span() for match in re.finditer(unit, text)]
    runs = []
    for match in _pattern().finditer(text):
        if not runs or runs[-1][-1][1] != match.start():
            runs.append([])
        runs[-1].append(match.span())
    return [token for run in runs for token in _joined(tokenizer, text, run)]


def _joined(tokenizer, text, run):
    pieces = [text[start:end].replace("’", "'") for start, end in run]
    joins = _gaps_at_marks(tokenizer, pieces)
    first = 0
    while first < len(pieces):
        stops = range(first + 2, min(first + 12, len(pieces)) + 1)
        known = [stop for stop in stops if "".join(pieces[first:stop]) in tokenizer.words]
        stop = max(known, default=first + 1)
        joins |= set(range(first, stop - 1))
        first = stop
    tokens = run[:1]
    for gap, (start, end) in enumerate(run[1:]):
        opened, last = tokens[-1][0], pieces[gap][-1] + pieces[gap + 1]
        if tokenizer.negation and last.lower() == "n't" and start - opened > 1:
            tokens[-1:] = [(opened, start - 1), (start - 1, end)]
        elif gap in joins:
            tokens[-1] = (opened, end)
        else:
            tokens.append((start, end))
    return tokens


def _gaps_at_marks(tokenizer, pieces):
    words = [k for k, piece in enumerate(pieces) if re.match(rf"[^\W_{UNSPACED}]", piece)]
    gaps = set()
    if words and words[0] > 0 and pieces[words[0] - 1] in tokenizer.leading:
        gaps.add(words[0] - 1)
    for left, right in pairwise(words):
        if "".join(pieces[left + 1 : right]) in tokenizer.inner:
            gaps.update(range(left, right))
    if words and words[-1] < len(pieces) - 1 and pieces[words[-1] + 1] in tokenizer.trailing:
        gaps.add(words[-1])
    return gaps

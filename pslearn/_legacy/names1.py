"""How a name list of release 0.1 matches: token by token. Its model was trained on those hits."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator


def pieces(word: str, ignore_case: bool) -> list[str]:
    word = unicodedata.normalize("NFC", word.lstrip("\ufeff"))
    return [word.casefold() if ignore_case else word]


def phrases(
    names: Iterable[str | tuple[str, ...]],
    ignore_case: bool,
    tokenize: Callable[[str], list[tuple[int, int]]],
) -> Iterator[list[str]]:
    for name in names:
        if not isinstance(name, str):
            yield [pieces(word, ignore_case)[0] for word in name]
            continue
        (text,) = pieces(name, ignore_case)
        yield (words := text.split())
        if not "".join(words).isalnum():
            yield re.findall(r"\w+|\S", text)
            yield [pieces(name[start:end], ignore_case)[0] for start, end in tokenize(name)]

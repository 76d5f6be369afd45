"""Messages that carry the parameters they name as data, so that each interface can spell them.

    raise ValueError(f"{path} has two layers; set " + param("label_column") + " to one")

A `Message` is the string that a Python user reads, and serves as the argument of any error or
warning. The command line prints its flags instead. Join with ``+``: an f-string keeps only text.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Param(NamedTuple):
    name: str
    value: Any  # as the command line takes it; None if the message suggests none
    python: str


class Wording(NamedTuple):
    python: str
    command_line: str


class Message(str):
    parts: tuple[str | Param | Wording, ...]

    def __new__(cls, *parts: str | Param | Wording) -> "Message":
        flat = [each for part in parts for each in getattr(part, "parts", [part])]
        text = "".join(part if isinstance(part, str) else part.python for part in flat)
        message = super().__new__(cls, text)
        message.parts = tuple(flat)
        return message

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    @property
    def parameters(self) -> list[str]:
        return [part.name for part in self.parts if isinstance(part, Param)]

    def with_flags(self, flag: Callable[[str, Any], str]) -> str:
        """The text for the command line, where ``flag(name, value)`` spells a parameter."""
        return "".join(
            flag(part.name, part.value)
            if isinstance(part, Param)
            else getattr(part, "command_line", part)
            for part in self.parts
        )


def param(name: str, value: Any = None, *, python: str | None = None) -> Message:
    """``name=`` or ``name='value'``, unless Python writes it in another way."""
    return Message(Param(name, value, python or f"{name}={'' if value is None else repr(value)}"))


def wording(python: str, command_line: str = "") -> Message:
    """Advice that is followed in another way on the command line, or cannot be."""
    return Message(Wording(python, command_line))


def message_of(problem: BaseException | str) -> Message:
    """The message of an error or warning, with its parameters, to print or to add to."""
    args = getattr(problem, "args", (problem,))
    return args[0] if len(args) == 1 and isinstance(args[0], Message) else Message(str(problem))

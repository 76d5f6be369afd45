"""Answers files of version 1, whose questions were each about one word."""

from typing import Any


def upgraded(answer: Any) -> Any:
    """The `pslearn_answer` of a line in the form of version 2. Any other value stays as it is."""
    match answer:
        case {"version": 1, "question": {"position": position, "random": bool()}}:
            # A word that was drawn at random does not make its sentence a fair sample.
            return answer | {"version": 2, "question": {"position": position, "random": False}}
    return answer

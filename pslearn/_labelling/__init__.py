"""The page of `pslearn label`: questions, the answers file, the refitting model and the server."""

from pslearn._labelling.answers import AnswersFile, Sentence
from pslearn._labelling.learner import Learner
from pslearn._labelling.refitting import Refitter, WeakLabels
from pslearn._labelling.server import Server
from pslearn._labelling.session import Session

__all__ = ["AnswersFile", "Learner", "Refitter", "Sentence", "Server", "Session", "WeakLabels"]

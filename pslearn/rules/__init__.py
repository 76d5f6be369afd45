"""Rules that label text: name lists, patterns and your own functions.

A rule is a callable from a list of words to ``(start, end, type)`` spans, counted in words, with
the end left out. Give a dict of them to ``SequenceTagger(rules=...)``.
"""

from pslearn._storage import publish
from pslearn.rules._names import Names
from pslearn.rules._pattern import Pattern
from pslearn.rules._relabellers import rule_relabellers, use_of
from pslearn.rules._rule_report import Report, RuleSummary, report
from pslearn.rules._running import Marks, check_rules, sentences_of, vote, winners
from pslearn.rules._use import RuleUse, classes_of, pins
from pslearn.rules._voting import Voting

__all__ = ["Names", "Pattern", "Report", "RuleSummary", "report", "vote"]
publish(__name__, __all__)

"""A fast student from a slow teacher.

X → distinct sentences → cache or teacher → true labels overrule → lists or a Corpus → student
                                          └→ a few held out → agreement and speed
"""

from pslearn._distillation.report import describe
from pslearn._distillation.student import distill

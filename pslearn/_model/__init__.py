"""The immutable fitted model. It needs NumPy alone to predict."""

from pslearn._model.carrying import carried, carried_descent
from pslearn._model.fitted import Model, Query, onto_simplex
from pslearn._model.pruning import pruned
from pslearn._model.rule_prediction import with_spans_pinned
from pslearn._model.tagging import Tagging

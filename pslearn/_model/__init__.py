"""The immutable fitted model. It needs NumPy alone to predict."""

from pslearn._model.extras import Extras
from pslearn._model.fitted import Model, Query, onto_simplex
from pslearn._model.pruning import pruned
from pslearn._model.rule_prediction import with_rule_features
from pslearn._model.sequence_labels import labels_as_read
from pslearn._model.stream import Stream
from pslearn._model.tagging import Tagging
from pslearn._model.warm_start import warm_sgd_state, warm_weights

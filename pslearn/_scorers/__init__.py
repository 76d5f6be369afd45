"""From feature rows to unary scores, and from residuals back to a gradient."""

from pslearn._scorers.hidden import Hidden
from pslearn._scorers.linear import Linear
from pslearn._scorers.reweighted import BIAS, GAIN, Reweighted
from pslearn._scorers.scikit_learn import SklearnScorer
from pslearn._scorers.scorer import Scorer

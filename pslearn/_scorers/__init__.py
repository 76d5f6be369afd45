"""From feature rows to unary scores, and from residuals back to a gradient."""

from pslearn._scorers.borrowed import Borrowed
from pslearn._scorers.hidden import Hidden
from pslearn._scorers.linear import Linear
from pslearn._scorers.reweighted import GAIN, Reweighted
from pslearn._scorers.scorer import Scorer, Stepper
from pslearn._scorers.whitening import MOST_WHITENED, Moments, Whitening

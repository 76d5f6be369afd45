"""The losses: each knows its two terms, what it needs, and what it starts from."""

from pslearn._losses.additive import Additive, CrossEntropy, surrogate_loss
from pslearn._losses.formula import Formula, Term, cost_unit, evaluators, is_hamming, widened
from pslearn._losses.likelihood import Likelihood, LikelihoodOverDecisions
from pslearn._losses.loss import Loss
from pslearn._losses.loss_table import LOSSES, SURROGATES, loss_named
from pslearn._losses.margins import Hinge, Ramp

"""From packed data and a loss to weights: one risk, and the recipe that minimises it."""

from pslearn._training.alternation import fit_with_classifier
from pslearn._training.backend import Expired
from pslearn._training.batch_loss import BatchLoss
from pslearn._training.calibration import fit_temperature
from pslearn._training.couplings import fit_couplings
from pslearn._training.fitting import Trained, fit, fit_batch, relabelled
from pslearn._training.folds import Folds
from pslearn._training.in_memory import InMemory
from pslearn._training.memory import check_memory
from pslearn._training.on_shards import Members, OnShards
from pslearn._training.options import Options
from pslearn._training.problem import Problem
from pslearn._training.report import NO_TRIALS
from pslearn._training.settings import Settings
from pslearn._training.stages import first_loss
from pslearn._training.workers import Progress

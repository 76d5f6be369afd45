"""A scorer and a structure, joined: the function from a batch and weights to predictions."""

from pslearn._predictors.compiled import CompiledPredictor
from pslearn._predictors.multi_label import MultiLabelPredictor
from pslearn._predictors.predictor import Predictor
from pslearn._predictors.python import Inputs, PythonPredictor
from pslearn._predictors.user_structure import UserStructure

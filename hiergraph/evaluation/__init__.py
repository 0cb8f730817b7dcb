"""Does a code, and its hierarchy, help a model on seen, rare and unseen codes?"""

from hiergraph.core.tasks import gain, row_loss
from hiergraph.evaluation.protocol import Trees
from hiergraph.evaluation.result import Evaluation
from hiergraph.evaluation.run import evaluate
from hiergraph.evaluation.splits import Split, code_folds
from hiergraph.graph.code_map import CodeMap
from hiergraph.predictors.matrix import one_hot

__all__ = [
    "CodeMap",
    "Evaluation",
    "Split",
    "Trees",
    "code_folds",
    "evaluate",
    "gain",
    "one_hot",
    "row_loss",
]

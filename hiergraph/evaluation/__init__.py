"""Does a code, and its hierarchy, help a model on seen, rare and unseen codes?"""

from hiergraph.evaluation.protocol import Trees, gain, one_hot, pooled_loss, row_loss
from hiergraph.evaluation.splits import Split, code_folds

__all__ = ["Split", "Trees", "code_folds", "gain", "one_hot", "pooled_loss", "row_loss"]

"""How to grow a forest, with every default already resolved."""

from dataclasses import dataclass
from typing import Literal

Criterion = Literal["gini", "entropy", "gain_ratio", "squared_error"]
SplitSearch = Literal["histogram", "exact"]
Splitter = Literal["best", "random"]
Sampling = Literal["uniform", "stratified", "balanced"]
Aggregation = Literal["vote", "mean"]


@dataclass(frozen=True, kw_only=True)
class ForestParams:
    n_estimators: int
    criterion: Criterion
    max_features: int
    aggregation: Aggregation
    random_state: int
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    min_weight_fraction_leaf: float = 0.0
    min_impurity_split: float | None = None
    split_search: SplitSearch = "histogram"
    bootstrap: bool = True
    max_samples: float = 1.0  # draws per tree, as a share of the rows (or groups) that can be drawn
    class_weight: tuple[float, ...] | None = None  # by class number
    sampling: Sampling = "uniform"
    level_penalty: float = 0.0
    splitter: Splitter = "best"  # random cuts are drawn among the exact values, whatever `split_search` says
    monotonic: tuple[int, ...] | None = None  # by feature: 1 if the last output only rises with it, -1 falls, else 0

from dataclasses import dataclass

from bank.settings import setting
from doan.runtime.precision import PRECISION_HELP, Precision
from pipeline.common.paths import MODEL, NOTHING


@dataclass(frozen=True)
class EvaluateParams:
    """Scoring the model on each test set."""

    model: str = setting(MODEL.as_posix(), "the checkpoint: train's output, or the path of another")
    robustness: str = setting(NOTHING.as_posix(), "name a bank to get curves under rising occlusion and blur")
    false_match: float = setting(0.1, "false-match rate of the same-person threshold, in percent", ge=0, le=100)
    rerank: bool = setting(False, "also score after k-reciprocal re-ranking, as NAME+rerank")
    precision: Precision = setting("auto", PRECISION_HELP)
    max_rank: int = setting(20, "length of the CMC curves", ge=1, le=10000)

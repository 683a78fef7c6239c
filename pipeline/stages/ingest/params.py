"""The `ingest` section of params.yaml."""

from dataclasses import dataclass, field

from bank.settings import setting
from pipeline.common.param_types import DataName
from pipeline.datasets.params import Declaration, SplitParams

VALIDATION = "validation"  # its name in the metrics


@dataclass(frozen=True)
class IngestParams:
    """The datasets, as names of directories or links in data/."""

    train: DataName | None = setting("train", "the training set; null in a project that only evaluates")
    tests: tuple[DataName, ...] = setting(("test",), "the test sets; adding one does not retrain")
    also_train: tuple[DataName, ...] = setting((), "more training sets, whose identities are kept apart")
    split: SplitParams = field(default_factory=SplitParams)
    layouts: dict[DataName, Declaration] = field(
        default_factory=dict, metadata={"description": "how to read a dataset, by its name; see `doan inspect --help`"}
    )

    @property
    def training_sets(self) -> tuple[str, ...]:
        return (self.train, *self.also_train) if self.train else ()

    def __post_init__(self) -> None:
        if any(len(set(names)) < len(names) for names in (self.tests, self.training_sets)):
            raise ValueError("a dataset is named twice among the training sets, or among the tests")
        if self.split.validation and VALIDATION in self.tests:
            raise ValueError(f"the held-out identities are scored as {VALIDATION!r}: give that test set another name")

"""What is measured, and how it is reported."""

from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import NamedTuple, TypeAlias, TypeVar

Subject = TypeVar("Subject")


class Measure(NamedTuple):
    name: str
    unit: str
    at_most: float | None = None  # the target at 5,000 nodes
    at_least: float | None = None
    grows: bool = False  # with the cluster, so that it counts toward the growth target

    def judge(self, value: float) -> str:
        if self.at_most is not None:
            return f"at most {self.at_most:g}: {'met' if value <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            return f"at least {self.at_least:g}: {'met' if value >= self.at_least else 'MISSED'}"
        return ""


Sample: TypeAlias = dict[Measure, float]


class Figure(NamedTuple):
    measure: Measure
    where: str
    values: Sequence[float]

    @property
    def value(self) -> float:
        return median(self.values)

    def __str__(self) -> str:
        spread = f"({min(self.values):.4g} to {max(self.values):.4g})" if len(self.values) > 1 else ""
        amount = f"{self.value:.4g} {self.measure.unit}"
        verdict = self.measure.judge(self.value)
        return f"{self.measure.name:<52} {self.where:<26} {amount:<14} {spread:<22} {verdict}".rstrip()


class WrongAnswerError(Exception):
    """A fast wrong answer does not count."""


def require(holds: object, claim: str) -> None:
    if not holds:
        raise WrongAnswerError(f"expected that {claim}")


def interleave(
    sample: Callable[[Subject], Sample], subjects: Iterable[Subject], repeats: int
) -> list[Figure]:
    """Takes the subjects in turn, so that a slow spell of the machine falls on all of them."""
    samples: dict[Subject, list[Sample]] = {subject: [] for subject in subjects}
    for _ in range(repeats):
        for subject, taken in samples.items():
            taken.append(sample(subject))
    return [figure for subject, taken in samples.items() for figure in figures_of(taken, str(subject))]


def figures_of(samples: Sequence[Sample], where: str) -> list[Figure]:
    return [Figure(measure, where, [sample[measure] for sample in samples]) for measure in samples[0]]


def growth(figures: Sequence[Figure], small: str, large: str) -> list[Figure]:
    """Pairs each sample on the large cluster with the one that was taken just before it on the small one."""
    before = {figure.measure: figure.values for figure in figures if figure.where == small}
    return [
        Figure(
            Measure(f"Growth: {figure.measure.name}", "times", at_most=12),
            "ten times the nodes",
            [new / old for old, new in zip(before[figure.measure], figure.values, strict=True)],
        )
        for figure in figures
        if figure.where == large and figure.measure.grows
    ]

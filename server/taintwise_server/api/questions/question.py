"""What all questions share."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from msgspec.structs import replace

from taintwise_server.api.questions.input_warnings import input_warnings
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import Grounds, InputError, Refused
from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.reports.doctor.report import Facts

GatherFacts: TypeAlias = Callable[[], Awaitable[Facts]]
Answer = TypeVar("Answer", bound=Report)


class Question(Report, Generic[Answer], frozen=True):
    """A subclass is named after its RPC, and has the fields of that RPC's request."""

    answer_type: ClassVar[type[Any]]

    async def prepare(self, source: ClusterSource, gather_facts: GatherFacts) -> Callable[[Cluster], Answer]:
        """Does what needs the event loop. The result may run in any thread, and raises Refused."""
        doubts = tuple(
            f"the answer may be wrong, since not every {fault.kind} is known: {fault.message}"
            for fault in source.faults()
        )

        def answer(cluster: Cluster) -> Answer:
            with refusing():
                report = self.answer(cluster)
            return with_warnings(report, (*input_warnings(source, cluster.settings), *doubts))

        return answer

    def answer(self, cluster: Cluster) -> Answer:
        raise NotImplementedError


def with_warnings(report: Answer, warnings: tuple[str, ...]) -> Answer:
    """A diagnosis has findings instead, and stays as it is."""
    earlier = getattr(report, "warnings", None)
    return replace(report, warnings=(*earlier, *warnings)) if warnings and earlier is not None else report


@contextmanager
def refusing(*errors: type[Exception], grounds: Grounds = Grounds.INVALID_ARGUMENT) -> Iterator[None]:
    """By default, for the errors that bad objects cause."""
    errors = errors or (InputError, FieldError)
    try:
        yield
    except errors as error:
        raise Refused(grounds, str(error)) from None

"""AppWrappers: the pods of each component, as it declares them or as its kind makes them."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from taintwise_simulator.objects.codec import convert, from_manifest
from taintwise_simulator.objects.custom_workloads import AppWrapper, Component, DeclaredPodSet
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.kinds import find_kind
from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.pod import Pod, PodTemplate
from taintwise_simulator.objects.pod_specs import holds_pod_spec
from taintwise_simulator.workloads.pod_sets import (
    MAIN,
    ControllerPodSet,
    UnknownPodsError,
    WorkloadError,
    WorkloadPods,
)

_LABEL = "workload.codeflare.dev/appwrapper"
_STEP = re.compile(r"\[(\d{1,9})\]|([^.\[]+)")


def app_wrapper_pods(
    wrapper: AppWrapper, pods_of: Callable[[KubeObject], WorkloadPods | None]
) -> WorkloadPods:
    """`pods_of` gives None for a kind that has no adapter."""
    pod_sets: list[ControllerPodSet] = []
    for index, component in enumerate(wrapper.spec.components):
        try:
            pod_sets += _pod_sets(wrapper, component, pods_of)
        except (FieldError, WorkloadError) as error:
            fault = WorkloadError if isinstance(error, FieldError) else type(error)
            raise fault(f"spec.components[{index}]: {error}") from None
    named = (
        each._replace(
            pod_set=replace(each.pod_set, name=f"{wrapper.name}-{index}"),
            labels={**each.labels, _LABEL: wrapper.name},
        )
        for index, each in enumerate(pod_sets)
    )
    return WorkloadPods(tuple(named), wrapper.spec.suspend, pod_labels=((_LABEL, wrapper.name),))


def _pod_sets(
    wrapper: AppWrapper, component: Component, pods_of: Callable[[KubeObject], WorkloadPods | None]
) -> Iterator[ControllerPodSet]:
    """A kind that we know makes its pods whatever is declared."""
    if obj := wrapped_object(component):
        obj = replace(
            obj, metadata=replace(obj.metadata, name=obj.name or wrapper.name, namespace=wrapper.namespace)
        )
    if isinstance(obj, Pod):
        yield ControllerPodSet(PodSet(MAIN, 1, PodTemplate(obj.metadata, obj.spec)), obj.name)
    elif obj and (pods := pods_of(obj)):
        yield from (
            each._replace(pod_set=replace(each.pod_set, count=pods.count(each))) for each in pods.pod_sets
        )
    elif component.pod_sets:
        yield from (ControllerPodSet(_declared(component, each), wrapper.name) for each in component.pod_sets)
    elif holds_pod_spec(component.template):
        raise UnknownPodsError(
            f"the pods of a {component.template.get('kind')} are unknown; list them in podSets"
        )


def wrapped_object(component: Component) -> KubeObject | None:
    """None for a kind that we do not read. Raises FieldError."""
    manifest = component.template
    kind = find_kind(str(manifest.get("apiVersion")), str(manifest.get("kind")))
    return from_manifest(kind.model, manifest) if kind else None


def _declared(component: Component, declared: DeclaredPodSet) -> PodSet:
    found: Any = {"template": component.template}
    try:
        for index, key in _STEP.findall(declared.path):
            found = found[int(index) if index else key]
    except (LookupError, TypeError):
        found = None
    if not isinstance(found, dict) or "spec" not in found:
        raise WorkloadError(f"the path {declared.path!r} leads to no pod template; correct it")
    return PodSet(MAIN, declared.replicas, convert(found, PodTemplate))

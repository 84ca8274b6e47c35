"""Every check of the provider that changes nothing, in order."""

from collections.abc import Iterator
from functools import partial

from taintwise.harness.checks import Check
from taintwise.harness.provider import answers, prices, refusals
from taintwise.harness.provider.client import Provider

_OF_THE_SERVER = {
    "Refresh is answered": answers.refresh,
    "NodeGroups have distinct ids and ordered bounds": answers.groups,
    "NodeGroupForNode disowns a foreign node": answers.foreign_node,
    "GPULabel is empty or a label's key": answers.gpu_label,
    "GetAvailableGPUTypes agrees with the label on the templates": answers.gpu_types,
    "PricingPodPrice goes by the hour, in old and new fields": prices.pod_price,
    "Cleanup leaves the server answering": answers.cleanup,
}
_OF_EACH_GROUP = {
    "NodeGroupTargetSize is a size": answers.target_size,
    "NodeGroupNodes lists machines that NodeGroupForNode gives to the group": answers.instances,
    "NodeGroupTemplateNodeInfo has one Node in both fields, and whole pools": answers.template,
    "NodeGroupGetOptions keeps the defaults that it does not override": answers.options,
    "PricingNodePrice goes by the hour, in old and new fields": prices.node_price,
}


def checks(provider: Provider) -> Iterator[Check]:
    for title, check in _OF_THE_SERVER.items():
        yield Check(title, partial(check, provider))
    for group in provider.groups:
        for title, group_check in _OF_EACH_GROUP.items():
            yield Check(f"{title} ({group.id})", partial(group_check, provider, group.id))
    yield from refusals.checks(provider)

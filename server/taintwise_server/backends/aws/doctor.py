"""What `taintwise doctor` says of the IAM policy and of each group's settings. It changes nothing."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from taintwise_server.backends.aws.api import Aws, AwsError
from taintwise_server.backends.aws.launch import Launch
from taintwise_server.backends.aws.objects import Asg
from taintwise_server.backends.aws.reader import DESCRIBE_ACTIVITIES, DESCRIBE_GROUPS
from taintwise_server.backends.aws.resizer import PROTECT, SET_CAPACITY, TERMINATE
from taintwise_simulator.reports.doctor.report import Check, Finding, Severity
from taintwise_simulator.reports.wording import some

_SIMULATE = "iam:SimulatePrincipalPolicy"
_NO_INSTANCE = "i-00000000000000000"
_ASSUMED_ROLE = re.compile(r"arn:([^:]+):sts::(\d+):assumed-role/([^/]+)/.*")
_LOSSES = {
    DESCRIBE_GROUPS: (Severity.ERROR, "no group can be read"),
    DESCRIBE_ACTIVITIES: (Severity.ERROR, "stock-outs go unseen, and no order can be withdrawn"),
    SET_CAPACITY: (Severity.ERROR, "no node can be added"),
    TERMINATE: (Severity.ERROR, "no node can be removed"),
    PROTECT: (
        Severity.WARNING,
        "an order is withdrawn only after a launch has failed, and a launch in that very moment could cost "
        "a running instance; this right is optional",
    ),
}
_TEMPLATE_LOSS = (Severity.WARNING, "a group at zero may have no template, or lack labels and taints")


async def check_rights(aws: Aws, groups: Sequence[Asg]) -> list[Finding]:
    """Reads and refused writes have left their marks. The rest is tried on one group."""
    findings, simulated = [], []
    if groups:
        asg = min(groups, key=lambda each: each.name)
        with suppress(AwsError):
            await aws.read(DESCRIBE_ACTIVITIES, AutoScalingGroupName=asg.name, MaxRecords=1)
        try:
            # Auto Scaling has no dry run, but it checks the right before it looks for the instance.
            await aws.read(
                PROTECT, AutoScalingGroupName=asg.name, InstanceIds=[_NO_INSTANCE], ProtectedFromScaleIn=True
            )
        except AwsError as error:
            if error.is_lasting and not error.is_denial:
                aws.denied.pop(PROTECT, None)
        try:
            simulated = await _denied_writes(aws, asg)
        except AwsError as error:
            message = f"{SET_CAPACITY} and {TERMINATE} cannot be tried without changing a group, and {error}"
            fix = f"compare the policy with the manual's, or run doctor once with {_SIMULATE} allowed"
            findings.append(Finding(Check.RBAC, Severity.UNCHECKED, "IAM", message, fix))
    for action in sorted({*aws.denied, *simulated} - {_SIMULATE}):
        severity, loss = _LOSSES.get(action, _TEMPLATE_LOSS)
        message = f"AWS denies {action}, so {loss}"
        findings.append(Finding(Check.RBAC, severity, action, message, "allow it in the role's IAM policy"))
    return findings


async def _denied_writes(aws: Aws, asg: Asg) -> list[str]:
    caller = (await aws.read("sts:GetCallerIdentity"))["Arn"]
    reply = await aws.read(
        _SIMULATE,
        PolicySourceArn=_ASSUMED_ROLE.sub(r"arn:\1:iam::\2:role/\3", caller),
        ActionNames=[SET_CAPACITY, TERMINATE],
        ResourceArns=[asg.arn],
        # Policies limit both writes by the group's tags.
        ContextEntries=[
            {
                "ContextKeyName": f"{service}:ResourceTag/{key}",
                "ContextKeyValues": [value],
                "ContextKeyType": "string",
            }
            for service in ("aws", "autoscaling")
            for key, value in asg.tags.items()
        ],
    )
    return [
        each["EvalActionName"] for each in reply["EvaluationResults"] if each["EvalDecision"] != "allowed"
    ]


def check_group(asg: Asg, launch: Launch, problems: Sequence[str], ours: Collection[str]) -> list[Finding]:
    """`ours` are the instances that this server has protected."""
    found = [(problem, "correct that in AWS, or in the group's entry") for problem in problems]
    found += _doubts(asg, launch, ours)
    return [
        Finding(Check.NODE_GROUPS, Severity.WARNING, asg.name, f"{asg.name}: {message}", fix)
        for message, fix in found
    ]


def _doubts(asg: Asg, launch: Launch, ours: Collection[str]) -> Iterator[tuple[str, str]]:
    if len(zones := sorted(asg.availability_zones)) > 1:
        yield (
            f"it spans {len(zones)} zones, and its template claims {zones[0]}, so a pod that needs one "
            "zone may get a node in another, or none",
            "use one group for each zone, if pods have volumes or zone constraints",
        )
        if not asg.suspends("AZRebalance"):
            yield (
                "AZRebalance terminates instances without a drain when its zones become uneven",
                "suspend the group's AZRebalance process",
            )
    if asg.warm_pool_configuration:
        yield (
            "it has a warm pool, whose instances may register Nodes that are in no group",
            "remove the warm pool, or keep its instances from joining until they are in service",
        )
    for process in ("Launch", "Terminate"):
        if asg.suspends(process):
            yield (
                f"its {process} process is suspended, which hinders scaling",
                "resume that process",
            )
    if len({(t.cpus, t.memory_mib, t.gpus, t.gpu_model) for t in launch.types}) > 1:
        yield (
            f"its types differ in CPUs, memory or GPUs, and its template is of {launch.types[0].name}",
            "mix only types of one shape, or list the smallest first",
        )
    protected = [
        i.instance_id for i in asg.instances if i.protected_from_scale_in and i.instance_id not in ours
    ]
    if protected and not asg.new_instances_protected_from_scale_in:
        yield (
            f"scale-in protection, which stalls rolling updates, is on for {some(protected)}",
            "lift it, unless it is yours: a server that stops just after withdrawing an order leaves it on",
        )

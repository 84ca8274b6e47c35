"""Jobs, CronJobs and JobSets."""

from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.pod import PodTemplate
from taintwise_simulator.objects.workloads import CronJob, Job, JobSet, ReplicatedJob
from taintwise_simulator.workloads.exclusive import with_own_domain
from taintwise_simulator.workloads.pod_sets import MAIN, ControllerPodSet, WorkloadPods, labelled

_JOB_NAME_LABELS = ("job-name", "batch.kubernetes.io/job-name")
_JOB_SET = "jobset.sigs.k8s.io/"
_EXCLUSIVE = f"alpha.{_JOB_SET}exclusive-topology"


def job_pods(job: Job) -> WorkloadPods:
    labels = dict.fromkeys(_JOB_NAME_LABELS, job.name)
    pod_set = PodSet(MAIN, job.spec.pods_at_once, job.spec.template)
    return WorkloadPods((ControllerPodSet(pod_set, job.name, labels),), job.spec.suspend)


def cron_job_pods(cron_job: CronJob) -> WorkloadPods:
    """Those of one run."""
    run = job_pods(Job(cron_job.metadata, cron_job.spec.job_template.spec))
    return run._replace(suspended=run.suspended or cron_job.spec.suspend)


def job_set_pods(job_set: JobSet) -> WorkloadPods:
    pod_sets = tuple(_replicated_job(job_set, job) for job in job_set.spec.replicated_jobs)
    return WorkloadPods(
        pod_sets, job_set.spec.suspend, pod_labels=((f"{_JOB_SET}jobset-name", job_set.name),)
    )


def _replicated_job(job_set: JobSet, job: ReplicatedJob) -> ControllerPodSet:
    spec, prefix = job.template.spec, f"{job_set.name}-{job.name}"
    exclusive = (job_set.metadata.annotations | job.template.metadata.annotations).get(_EXCLUSIVE)

    def for_job(template: PodTemplate, index: int) -> PodTemplate:
        name = f"{prefix}-{index}"
        labels = {f"{_JOB_SET}job-index": str(index), **dict.fromkeys(_JOB_NAME_LABELS, name)}
        if exclusive:
            key = f"{job_set.namespace}.{name}"
            template = with_own_domain(
                template, exclusive, f"{_JOB_SET}job-key", key, in_every_namespace=True
            )
        return labelled(template, labels)

    labels = {f"{_JOB_SET}jobset-name": job_set.name, f"{_JOB_SET}replicatedjob-name": job.name}
    pod_set = PodSet(job.name, job.replicas * spec.pods_at_once, spec.template)
    return ControllerPodSet(pod_set, prefix, labels, spec.pods_at_once, for_job)

"""Jobs and JobSets."""

from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.workloads import Job, JobSet, ReplicatedJob
from taintwise_simulator.workloads.pod_sets import MAIN, ControllerPodSet, WorkloadPods

JOB_SET_LABEL = "jobset.sigs.k8s.io/jobset-name"


def job_pods(job: Job) -> WorkloadPods:
    labels = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), job.name)
    pod_set = PodSet(MAIN, job.spec.pods_at_once, job.spec.template)
    return WorkloadPods((ControllerPodSet(pod_set, job.name, labels),), job.spec.suspend)


def job_set_pods(job_set: JobSet) -> WorkloadPods:
    pod_sets = tuple(_replicated_job(job_set.name, job) for job in job_set.spec.replicated_jobs)
    return WorkloadPods(pod_sets, job_set.spec.suspend)


def _replicated_job(job_set: str, job: ReplicatedJob) -> ControllerPodSet:
    spec = job.template.spec
    labels = {JOB_SET_LABEL: job_set, "jobset.sigs.k8s.io/replicatedjob-name": job.name}
    pod_set = PodSet(job.name, job.replicas * spec.pods_at_once, spec.template)
    return ControllerPodSet(pod_set, f"{job_set}-{job.name}", labels)

"""The plain kind of job: grow a forest on an uploaded table."""

from woodlot.forest.ranking import rank
from woodlot.model.model import Model
from woodlot.search.progress import Tally
from woodlot.server.jobs.cluster import open_compute
from woodlot.server.jobs.job import Job, Outcome


def train(job: Job) -> Outcome:
    count = Tally(job.params.n_estimators, job.report)
    with job.timed("rank"):
        ranked = rank(job.dataset.examples, job.workers)
    with job.timed("grow"), open_compute(job.settings.dask_scheduler, job.workers) as compute:
        forest = compute.grow_trees(ranked, job.params, range(job.params.n_estimators), count)
    return Outcome(Model(job.dataset, job.params, forest), job.options, warnings=compute.warnings)

"""The part of training that needs the machines. As a job, it may outlive its step."""

from functools import partial

from dfpn_components.cluster.machines import Machines
from dfpn_components.cluster.stopping import Stop
from dfpn_components.storage.claims import claiming
from dfpn_components.storage.training_runs import SEARCH
from dfpn_core.training.job import TrainingJob


def train_on(machines: Machines, job: TrainingJob, workers: int) -> None:
    # Whoever only hands the job over does not wait for torch or Ray.
    from dfpn_components.cluster.work import Work, run_work
    from dfpn_core.training import loop

    events, batch = machines.events, job.recipe.global_batch
    with claiming(machines.workspace, events, job.folder):
        shape = machines.shape(workers)
        if job.checkpoints.files() or (job.folder / "control").files():
            events.note(f"Resuming run {job.folder.name}. --fresh starts anew.")
        if workers > batch:
            events.note(f"The batch of {batch} leaves some of {workers} workers nothing to learn.")
        if job.recipe.search:
            from dfpn_components.training.search import search

            (job.folder / SEARCH).write(search(machines, job, shape).model_dump_json())
        elif not job.is_finished():
            task, steps = f"train {job.recipe.name}", partial(loop.train, job)
            run_work(machines, Work(job.folder, task, steps, Stop.of(job.folder)), shape)

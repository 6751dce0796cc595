"""A preload for dask workers, which writes down what each one is and whether it ran a task."""

import json
import os
import subprocess
import time
from pathlib import Path

from distributed import WorkerPlugin


class Witness(WorkerPlugin):
    def setup(self, worker):
        self.worker = worker
        self.folder = Path(os.environ["WITNESS_FOLDER"])
        facts = {
            "address": worker.address,
            "scheduler": worker.scheduler.address,
            "key": worker.security.tls_worker_key,
            "threads": worker.state.nthreads,
            "memory": worker.memory_manager.memory_limit,
            "resources": worker.state.total_resources,
            "devices": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "cache": os.environ.get("NUMBA_CACHE_DIR"),
        }
        partial = self.folder / f"{worker.id}.partial"
        partial.write_text(json.dumps(facts))
        partial.rename(partial.with_suffix(".json"))

    def transition(self, key, start, finish, **_):
        if finish != "executing":
            return
        cancelled = self.folder / "cancelled"
        if os.environ.get("WITNESS_CANCELS_FIRST_JOB") and not cancelled.exists():
            cancelled.touch()
            subprocess.run(["scancel", os.environ["SLURM_JOB_ID"]])
            time.sleep(60)
        while (self.folder / "hold").exists():
            time.sleep(0.1)
        (self.folder / f"{self.worker.id}.worked").touch()


async def dask_setup(worker):
    await worker.plugin_add(Witness(), name="witness")

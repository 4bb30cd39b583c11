"""Recognising a worker of Dask or of multiprocessing, without importing either."""

import sys
import threading


def pool_of_caller() -> str | None:
    """The name of the library whose worker is calling, if there is one."""
    if _is_in_dask_worker():
        return "Dask"
    process = sys.modules.get("multiprocessing.process")
    return "multiprocessing" if process and process.parent_process() else None


def is_importing_main_module() -> bool:
    """Whether this is a new child of multiprocessing, which is running its parent's script anew."""
    process = sys.modules.get("multiprocessing.process")
    return bool(process and getattr(process.current_process(), "_inheriting", False))


def dask_workers_here() -> list[int | None]:
    """For each of Dask's workers in this process, the thread of its event loop."""
    worker_class = getattr(sys.modules.get("distributed.worker"), "Worker", None)
    return [
        getattr(worker, "thread_id", None)
        for worker in list(getattr(worker_class, "_instances", ()))
        if worker.status.name not in ("closed", "failed")
    ]


def _is_in_dask_worker() -> bool:
    """Workers may be threads of the client's process, whose main thread is then not theirs."""
    if not (loops := dask_workers_here()):
        return False
    thread = threading.current_thread()
    return thread is not threading.main_thread() or thread.ident in loops

"""Runs tasks in a worker process, which may crash or hang. It imports no GPU library itself."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

MARK = "RESULT "
IDLE_STARTS = 3  # processes in a row that die with no result, after which the rest is given up


def run_tasks(contender: str, tasks: list[Any], seconds: float) -> Iterator[dict[str, Any]]:
    """A result for each task, as it comes. That of a task that was lost says why it `stopped`.

    After a crash, a new process goes on with the next task.
    """
    deadline, done, idle, reason = time.monotonic() + seconds, 0, 0, "out of time"
    while done < len(tasks) and idle < IDLE_STARTS and (left := deadline - time.monotonic()) > 0:
        idle, last_words = idle + 1, ""
        for line in _lines([contender, tasks[done:], left], left):
            if line.startswith(MARK):
                done, idle, last_words = done + 1, 0, ""
                yield json.loads(line.removeprefix(MARK))
                if done == len(tasks):  # without waiting for the libraries to shut down
                    return
            else:
                last_words = line.strip()[:200] or last_words
        late = time.monotonic() >= deadline
        done, reason = (
            done + 1,
            "out of time" if late else f"its process died. {last_words}".strip(),
        )
        yield {"stopped": reason}
    for _ in tasks[done:]:
        yield {"stopped": reason if idle >= IDLE_STARTS else "out of time"}


def _lines(job: list[Any], seconds: float) -> Iterator[str]:
    with subprocess.Popen(
        [sys.executable, "-m", "bench.cuda.worker", json.dumps(job)],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,  # so that its compilers end with it
    ) as worker:

        def stop() -> None:
            with suppress(ProcessLookupError, PermissionError):  # how a Mac says that it has gone
                os.killpg(worker.pid, signal.SIGKILL)

        alarm = threading.Timer(seconds, stop)
        alarm.start()
        try:
            yield from worker.stdout
        finally:
            alarm.cancel()
            stop()

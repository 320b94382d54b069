"""`continuum-mlx`: picks the command and turns our errors into one line and an exit status."""

import argparse
import atexit
import gc
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any

from continuum_mlx.errors import ContinuumError

# Each is a module here with `add_arguments(parser)` and `run(args)`. It imports the heavy
# libraries inside `run`, so that `--help` is quick.
COMMANDS = {
    "train": "train a model on your own recordings, or on a generated task",
    "eval": "measure trained runs across frame rates",
    "predict": "predict the labels of clips, with units",
    "watch": "follow live video from a pipe, and print each answer as it comes",
    "inspect": "show a clip's real clock",
    "sample": "write frames that are evenly spaced in time",
    "ask": "ask a frozen language model about a clip",
    "graft": "teach a small frozen language model to answer from a trained run",
    "launch": "run mlx.launch, and fail if one of its processes does",
    "doctor": "show the scan back end in use, why, and its self-check",
}


def _one_line(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _interrupt_again(ignored: Any) -> None:
    """Python drops an exception that is raised in a finaliser or a callback from C, and so would
    drop a Ctrl-C that arrives during one."""
    if isinstance(ignored.exc_value, KeyboardInterrupt):
        timer = threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT))
        timer.daemon = True
        timer.start()
    else:
        sys.__unraisablehook__(ignored)


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="continuum-mlx",
        description="Finds what happens, and when, in video, pose tracks and sensor logs.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            module = importlib.import_module(f"continuum_mlx.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(handler=module.run)
    args = parser.parse_args(argv)
    atexit.register(gc.freeze)  # Python's last collection takes a tenth of a short command
    if isinstance(sys.stdout, io.TextIOWrapper):  # labels are in any script, in any locale
        sys.stdout.reconfigure(errors="backslashreplace")
    usual_hook, sys.unraisablehook = sys.unraisablehook, _interrupt_again
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _one_line
            args.handler(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return 141
    except (ContinuumError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    finally:
        sys.unraisablehook = usual_hook
    return 0

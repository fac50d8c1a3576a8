"""Switching the simulation on and off, in this thread and in the threads and processes that it starts."""

import importlib
import os
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from simulated_cuda import api, kernels
from simulated_cuda.calls import Calls
from simulated_cuda.device import Device
from simulated_cuda.operations import Operations

DEFAULT_MEMORY = 80 * 2**30

_only_one = threading.Lock()


@contextmanager
def simulate(memory=DEFAULT_MEMORY):
    """Give torch one simulated GPU of `memory` bytes until the block ends, and yield its `Device`."""
    # Dynamo copies parts of torch.cuda when it is imported, and would keep the stand-ins for ever.
    importlib.import_module("torch._dynamo")
    if not _only_one.acquire(blocking=False):
        raise RuntimeError("A simulated device is already running. End that simulation first.")
    device = Device(memory)
    with ExitStack() as undo:
        undo.callback(_only_one.release)
        undo.callback(device.switch_off)
        undo.enter_context(api.replaced(device))
        undo.enter_context(kernels.interpreted(device))
        undo.enter_context(_in_new_threads(device))
        undo.enter_context(_in_new_processes(device))
        undo.enter_context(_in_this_thread(device))
        yield device


@contextmanager
def _in_this_thread(device):
    operations = Operations(device)
    with operations.watching(), Calls(device, operations):
        yield


def _in_new_threads(device):
    """Make each new thread enter the simulation, since torch keeps its modes by thread."""
    start = threading.Thread.start

    def start_simulated(thread):
        run = thread.run

        def run_simulated():
            del thread.run
            with _in_this_thread(device):
                run()

        thread.run = run_simulated
        start(thread)

    return mock.patch.object(threading.Thread, "start", start_simulated)


def _in_new_processes(device):
    """Give each `python -m lc_ray...` child, such as a benchmark's contender, a simulated device of its own."""
    start = subprocess.Popen.__init__

    def start_simulated(process, args, *others, **options):
        if _runs_lc_ray(args):
            args = [sys.executable, "-m", "simulated_cuda", "--memory", str(device.memory.size), *args[2:]]
            environment = dict(options.get("env") or os.environ)
            folders = [environment.get("PYTHONPATH"), str(Path(__file__).parents[1])]
            environment["PYTHONPATH"] = os.pathsep.join(folder for folder in folders if folder)
            options["env"] = environment
        start(process, args, *others, **options)

    return mock.patch.object(subprocess.Popen, "__init__", start_simulated)


def _runs_lc_ray(command):
    if not isinstance(command, list | tuple) or len(command) < 3:
        return False
    program, flag, module = map(str, command[:3])
    return program == sys.executable and flag == "-m" and module.split(".")[0] == "lc_ray"

"""Running the parts of the GPU check, and keeping their results.

A part is a module of this package with two functions, `check` and `measure`, that take the `Inputs` and give rows.
Each part has a process of its own, because after some faults CUDA refuses all further work in a process.
"""

import importlib
import json
import multiprocessing
import os
import sys
import time
import traceback
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.machine import describe_inputs, describe_machine

# The parts, the most valuable first, with the seconds that are kept for each. What every `run` needs comes first, then
# a BCN's two steps, and then the options. The largest tree is late because it takes as long as several other parts.
PARTS = {
    "ward": 75,
    "extraction": 45,
    "classifier": 50,
    "labelling": 45,
    "decoder": 55,
    "approximate": 60,
    "average": 40,
    "large_ward": 150,
    "kmeans": 35,
}
PASSED = "passed"
_UNFINISHED = "unfinished"
_NOT_RUN = "not run"


def run_check(inputs: Inputs, parts: Sequence[str], output: Path, seconds: float) -> int:
    """Run the parts in turn within `seconds`, and rewrite `output` with each row that they give.

    Return 0 if all passed, 2 if the check can't start, and otherwise 1.
    """
    if output.exists() and not _holds_results(output):
        print(f"{output} exists and is not as this check writes it. Move it, or give -o another file.", file=sys.stderr)
        return 2
    deadline = time.monotonic() + seconds
    *_, found = _in_own_process(_send_machine, (inputs,), seconds)
    if found["status"] != PASSED:
        print(f"The check can't start: {found['status'].removeprefix('failed: ')}", file=sys.stderr)
        return 2
    outcomes = {part: {"status": _NOT_RUN} for part in parts}
    results = {"machine": found["machine"][0], "inputs": describe_inputs(inputs), "parts": outcomes}
    output.parent.mkdir(parents=True, exist_ok=True)
    _write(results, output)
    for number, part in enumerate(parts):
        limit = time_limit(parts[number:], deadline - time.monotonic())
        if limit <= 0:
            break
        print(f"\n{part}", flush=True)
        for outcome in _in_own_process(_send_part, (part, inputs), limit):
            outcomes[part] = outcome
            _write(results, output)

    print()
    for part, outcome in outcomes.items():
        print(f"{part}: {outcome['status']}")
    print(f"The results are in {output}.")
    return int(any(outcome["status"] != PASSED for outcome in outcomes.values()))


def time_limit(waiting: Sequence[str], seconds_left: float) -> float:
    """Give the first of the waiting parts its own seconds, and any that aren't kept for the others.

    So a part that hangs leaves time for those after it, and with too little time the first parts still finish.
    """
    own, *later = (PARTS[part] for part in waiting)
    return min(seconds_left, max(own, seconds_left - sum(later)))


def _write(results: dict[str, Any], output: Path) -> None:
    """Replace the file in one step, so that it is whole whenever the check is killed."""
    draft = output.with_name(f".{output.name}.{os.getpid()}")
    draft.write_text(_as_text(results), encoding="utf-8")
    draft.replace(output)


def _as_text(results: dict[str, Any]) -> str:
    """Write the results as JSON, with a checksum of the rest. A machine that only checks its GPU may lack xxhash."""
    return json.dumps(results | {"crc32": zlib.crc32(json.dumps(results).encode())}, indent=2) + "\n"


def _holds_results(path: Path) -> bool:
    """Tell whether a file holds the results of an earlier check, as they were written."""
    try:
        text = path.read_text(encoding="utf-8")
        results = {name: value for name, value in json.loads(text).items() if name != "crc32"}
    except (OSError, ValueError, AttributeError):
        return False
    return text == _as_text(results)


Send = Callable[[str, Any], None]


def _send_machine(send: Send, inputs: Inputs) -> None:
    send("machine", describe_machine(inputs.device))


def _send_part(send: Send, part: str, inputs: Inputs) -> None:
    """Check a part, and time it only if its answers are right."""
    module = importlib.import_module(f"lc_ray.bench.gpu.{part}")
    for row in module.check(inputs):
        send("checks", row)
    for row in module.measure(inputs):
        send("timings", row)


def _in_own_process(work: Callable[..., None], arguments: tuple[Any, ...], seconds: float) -> Iterator[dict[str, Any]]:
    """Yield the status of `work(send, *arguments)` and all that it has sent, as that grows and once more at its end."""
    # A forked process has torch imported already. This process never starts CUDA, which wouldn't survive a fork.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(sender, work, arguments))
    began = time.monotonic()
    process.start()
    sender.close()
    result: dict[str, Any] = {"status": _UNFINISHED}
    try:
        while result["status"] == _UNFINISHED:
            yield result
            if not receiver.poll(max(0, began + seconds - time.monotonic())):
                result["status"] = f"stopped after {seconds:.0f} s; give it more --minutes"
                break
            kind, value = receiver.recv()
            if kind == "status":
                result["status"] = value
            else:
                result.setdefault(kind, []).append(value)
                print(f"  {_shown(value)}", flush=True)
    except EOFError:
        process.join()
        result["status"] = f"failed: its process ended with status {process.exitcode}"
    finally:
        process.kill()
        process.join()
    yield result | {"seconds": round(time.monotonic() - began, 1)}


def _report(pipe: Connection, work: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    """Do the work in the new process, and send its rows, its warnings and how it ended."""

    def send(kind: str, value: Any) -> None:
        pipe.send((kind, value))

    warnings.showwarning = lambda message, *_, **__: send("warnings", str(message))
    try:
        work(send, *arguments)
    except Exception as error:
        if not isinstance(error, AssertionError | ValueError):
            send("traceback", traceback.format_exc())
        send("status", f"failed: {error}")
    else:
        send("status", PASSED)


def _shown(value: Any) -> str:
    if not isinstance(value, dict):
        return str(value)
    return "; ".join(f"{name}: {item}" for name, item in value.items())

"""Run a module under the simulated device, and print the counts to stderr.

PYTHONPATH=tests python -m simulated_cuda lc_ray cluster vectors.npy -o runs/x --device cuda
"""

import argparse
import runpy
import sys

from simulated_cuda.simulation import DEFAULT_MEMORY, simulate


def main():
    parser = argparse.ArgumentParser(prog="python -m simulated_cuda", description="Run a module on a simulated GPU.")
    parser.add_argument("--memory", type=int, default=DEFAULT_MEMORY, metavar="BYTES", help="the size of the card")
    parser.add_argument("--lines", type=int, default=8, metavar="N", help="how many of the busiest lines to print")
    parser.add_argument("module", help="as for python -m")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the module's own")
    options = parser.parse_args()

    sys.argv = [options.module, *options.arguments]
    with simulate(options.memory) as device:
        try:
            runpy.run_module(options.module, run_name="__main__", alter_sys=True)
        finally:
            print(device.report(options.lines), file=sys.stderr)


main()

"""The command line of the GPU check. It uses argparse, since the machine may have nothing else."""

import argparse
import sys
from pathlib import Path

from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.gpu.runner import PARTS, run_check


def _sizes(text: str) -> tuple[int, ...]:
    sizes = tuple(sorted(int(size) for size in text.split(",")))
    if sizes[0] < 2:
        raise argparse.ArgumentTypeError("each size must be 2 or more")
    return sizes


def _existing(text: str) -> str:
    if "://" not in text and not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} doesn't exist")
    return text


def main() -> int:
    """Run the check that the command line asks for, and return the exit status."""
    parser = argparse.ArgumentParser(
        prog="python -m lc_ray.bench.gpu",
        description="Check clustering, extraction and the classifier on a GPU against other answers, then time them.",
        epilog="Example: python -m lc_ray.bench.gpu --sizes 200000,1000000 --corpus news.txt",
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("gpu-check.json"), help="the file of results")
    add("--device", default="cuda", help="cuda or cuda:N")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="by default all, the most valuable first")
    add("--sizes", type=_sizes, default=Inputs.sizes, help="numbers of vectors to cluster, such as 200000,1000000")
    add("--vectors", type=_existing, help="a .npy file or a run to cluster, instead of synthetic vectors")
    add("--corpus", type=_existing, help="text with spaces between words, instead of the shipped sample")
    add("--model", help="a folder or a name, instead of BERT-base with random weights")
    add("--decoder", help="a folder or a name, instead of a small Llama with random weights")
    add("--minutes", type=float, default=9.5, help="the time limit for all parts together")
    add("--quick", action="store_true", help="use tiny sizes, only to see that everything runs")
    given = parser.parse_args()
    inputs = Inputs(given.device, given.quick, given.model, given.corpus, given.vectors, given.sizes, given.decoder)
    return run_check(inputs, given.parts, given.output, given.minutes * 60)


if __name__ == "__main__":
    sys.exit(main())

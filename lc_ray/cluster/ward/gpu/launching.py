"""How the kernels that work a cluster at a time are launched."""

from typing import Any

import triton

# On a GPU a program takes one cluster. Triton's interpreter pays for each operation however small, so there a
# program takes many.
ROWS = 256 if triton.knobs.runtime.interpret else 1
# With one warp a program, a kernel may overwrite what it has read, and needs no barrier for that.
# A fused multiply-add rounds once where torch rounds twice, and the tree would then depend on the device.
OPTIONS = {"num_warps": 1, "enable_fp_fusion": False}


def for_each(kernel: Any, count: int, *arguments: Any, **constants: Any) -> None:
    """Run a kernel over `count` clusters. Its first argument is the count, and it has the constant ROWS."""
    if count:
        kernel[(triton.cdiv(count, ROWS),)](count, *arguments, **constants, ROWS=ROWS, **OPTIONS)

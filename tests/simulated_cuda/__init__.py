"""A simulated CUDA device, for checking GPU code on a machine without a GPU.

    with simulated_cuda.simulate() as device:
        ward(x, device="cuda")
    print(device.launches.total(), device.waits.most_common(3))

Tensors stay in RAM and are computed by the CPU. The device knows which of them it holds, refuses what CUDA refuses,
and counts launches, waits, copies and bytes. docs/architecture.md says what it can and can't see.
"""

from simulated_cuda.device import Device
from simulated_cuda.simulation import simulate
from simulated_cuda.streams import RaceError

__all__ = ["Device", "RaceError", "simulate"]

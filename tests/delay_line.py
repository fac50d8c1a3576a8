"""Pass frames between two tap devices, each so many milliseconds late: python delay_line.py NEAR FAR MILLISECONDS

A write to a tap never waits, so heavy traffic in both directions can't jam this as it can a chain of pipes.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque

# These are from Linux's if_tun.h.
TUNSETIFF = 0x400454CA
TAP_WITHOUT_HEADER = 0x1002
LONGEST_FRAME = 65536


def opened(tap):
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", tap.encode(), TAP_WITHOUT_HEADER))
    return descriptor


def relay(near, far, seconds):
    other_end = {near: far, far: near}
    under_way = deque()
    while True:
        longest_wait = max(0, under_way[0][0] - time.monotonic()) if under_way else None
        for end in select.select([near, far], [], [], longest_wait)[0]:
            under_way.append((time.monotonic() + seconds, other_end[end], os.read(end, LONGEST_FRAME)))
        while under_way and under_way[0][0] <= time.monotonic():
            os.write(*under_way.popleft()[1:])


if __name__ == "__main__":
    ends = [opened(tap) for tap in sys.argv[1:3]]
    print("up", flush=True)
    relay(*ends, float(sys.argv[3]) / 1000)

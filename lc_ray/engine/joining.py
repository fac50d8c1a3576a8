"""Joining a team's workers with torch.distributed, and putting the failures of their connections into words."""

import ipaddress
import os
import re
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import psutil
import ray
import torch
from ray.train.collective import broadcast_from_rank_zero

from lc_ray.engine.base import Team

# Workers that are all up get this long to connect, and a second more for each. Behind a firewall they never would.
JOIN_SECONDS = 90.0
# A worker may wait this long for the others' share of one step. NCCL's own limit is 10 minutes.
_EXCHANGE_TIMEOUT = timedelta(minutes=30)
# Gloo raises a plain RuntimeError, so only its text tells it from an error in the work.
_OF_A_CONNECTION = re.compile(r"gloo|NCCL|by peer")
_PEER_WENT = re.compile(r"(closed|reset) by (remote )?peer|Broken pipe", re.IGNORECASE)
_NETWORK_FAILED = re.compile(r"remote process exited|timed out|timeout|no route to host|unreachable", re.IGNORECASE)
_LONGEST_TEXT = 1500


class TeamError(Exception):
    """A worker's connection to the others has failed.

    Attributes:
        text: Where it failed, and what NCCL or gloo said.
        may_pass: Whether it looks like the loss of a worker, after which another try can succeed.
    """

    def __init__(self, text: str, may_pass: bool) -> None:
        super().__init__(text, may_pass)
        self.text = text
        self.may_pass = may_pass


@contextmanager
def joined(team: Team, scratch: str, seconds: float) -> Iterator[None]:
    """Connect this worker to the rest of its team. A connection that fails then or in the block raises TeamError.

    Args:
        team: This worker's place.
        scratch: A folder on the driver's machine, where workers that are all on that machine meet.
        seconds: How long the workers may take to connect.
    """
    if team.size == 1:
        yield
        return
    has_joined = False
    try:
        _join(team, scratch, seconds + team.size)
        has_joined = True
        yield
    except RuntimeError as error:
        said = str(error).strip()
        if has_joined and not isinstance(error, torch.distributed.DistError) and not _OF_A_CONNECTION.search(said):
            raise
        # A network that has never worked is set up wrongly, and would fail again.
        may_pass = _PEER_WENT.search(said) or (has_joined and _NETWORK_FAILED.search(said))
        what = "lost its connection to the others" if has_joined else "can't connect to the others"
        where = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
        text = f"Worker {team.rank} of {team.size}, on {where}, {what} through {_backend(team)}: {said[:_LONGEST_TEXT]}"
        raise TeamError(text, bool(may_pass)) from error


def _backend(team: Team) -> str:
    return "nccl" if team.device.startswith("cuda") else "gloo"


def _join(team: Team, scratch: str, seconds: float) -> None:
    """Make the default process group and add one number over it, since NCCL connects only when it is first used."""
    address = ray.util.get_node_ip_address()
    is_one_machine = ipaddress.ip_address(address).is_loopback
    _choose_interface(address, is_one_machine)
    # Starting a GPU can take long, so that is done before the clock runs.
    one = torch.ones(1, device=team.device)
    server = None
    if team.rank == 0 and not is_one_machine:
        server = torch.distributed.TCPStore(address, 0, team.size, True, _EXCHANGE_TIMEOUT, wait_for_workers=False)
    # This returns when all the workers have come here.
    host, port = broadcast_from_rank_zero((address, server.port if server else None))
    outcome: Future[None] = Future()

    def connect() -> None:
        try:
            if is_one_machine:
                # A TCP store would listen on every interface, and look up host names.
                store: torch.distributed.Store = torch.distributed.FileStore(str(Path(scratch, "team")), team.size)
            else:
                store = server or torch.distributed.TCPStore(host, port, team.size, False, _EXCHANGE_TIMEOUT)
            with torch.cuda.device_of(one):
                torch.distributed.init_process_group(
                    _backend(team), store=store, rank=team.rank, world_size=team.size, timeout=_EXCHANGE_TIMEOUT
                )
                torch.distributed.all_reduce(one)
                one.item()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    # NCCL's start has no time limit of its own, and can't be interrupted. The thread ends with the worker.
    threading.Thread(target=connect, daemon=True).start()
    if wait([outcome], seconds).not_done:
        raise RuntimeError(f"No answer came in {seconds:.0f} s. The first worker is at {host}.")
    outcome.result()


def _choose_interface(address: str, is_one_machine: bool) -> None:
    """Make gloo listen where Ray does, unless the user has said where.

    Gloo would take the address of the machine's name, which on Debian and Ubuntu is 127.0.1.1.
    """
    for interface, its_addresses in psutil.net_if_addrs().items():
        if any(candidate.address == address for candidate in its_addresses):
            if is_one_machine:
                os.environ.update(GLOO_SOCKET_IFNAME=interface, NCCL_SOCKET_IFNAME=interface)
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)

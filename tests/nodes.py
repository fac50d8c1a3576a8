"""A Ray cluster on separate hosts, which are namespaces inside those of `tests/isolated`. The GPUs are pretend.

The tests, the drivers, the store and Ray's head run on the outer machine. Each worker node has a `Host`.
"""

import itertools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

BIN = Path(sys.executable).parent
TOKEN = "ray-token-0123456789abcdef"
HEAD = "10.31.0.1"
STORE = "10.31.0.2"
_OBJECT_STORE_BYTES = 100_000_000
_HOST_NUMBERS = itertools.count(11)


def wait_until(condition, seconds=300):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "timed out"
        time.sleep(0.3)
    return found


def family(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def need(*programs):
    """Skip the test unless it runs inside `tests/isolated`, and these programs are installed."""
    if socket.gethostname() != "head" or "switch" not in psutil.net_if_addrs():
        pytest.skip("needs a network of its own: run `make test-faults`")
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program} on PATH")


def _ip(*commands, inside=()):
    subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Host:
    """A machine with its own name, address, processes and disk.

    The disk takes the place of the folder `home`, and `empty` is another folder that has nothing on this host.
    As on Debian, the host's own name leads to 127.0.1.1.
    """

    def __init__(self, home, empty=None):
        number = next(_HOST_NUMBERS)
        self.name = f"host{number}"
        self.address = f"10.31.0.{number}"
        self.disk = home / self.name
        self.disk.mkdir()
        self._wire = None
        others = "".join(f"10.31.0.{other} host{other}\n" for other in range(11, 255) if other != number)
        (self.disk / "hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {self.name}\n{HEAD} head\n{others}")
        (self.disk / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray would probe for a cloud
        boot = f"""
            hostname {self.name}
            mount --bind {self.disk}/hosts /etc/hosts
            mount --bind {self.disk} {home}
            for folder in /dev/shm {empty or ""}; do mount -t tmpfs none $folder; done
            echo up
            sleep infinity & wait
        """
        spaces = ["--net", "--mount", "--uts", "--pid"]
        command = ["unshare", *spaces, "--kill-child", "--mount-proc", "bash", "-ec", boot]
        self._process = psutil.Popen(command, stdout=subprocess.PIPE)
        assert self._process.stdout.readline() == b"up\n"
        first = self._process.children()[0].pid
        self.inside = ["nsenter", f"--target={first}", *spaces]
        _ip(f"link add name {self.name} type veth peer name eth0 netns {first}", f"link set {self.name} up")
        _ip("link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up", inside=self.inside)
        self.reconnect()

    def cut_off(self):
        """Lose every packet to and from this host, without a word to either side."""
        _ip(f"link set {self.name} nomaster")

    def cut_off_from(self, address):
        """Lose this host's packets to one address. It still reaches the others."""
        _ip(f"neighbour replace {address} lladdr 02:00:00:00:00:99 nud permanent dev eth0", inside=self.inside)

    def reconnect(self):
        _ip(f"link set {self.name} master {self.name + '-side' if self._wire else 'switch'}")
        _ip("neighbour flush dev eth0 nud all", inside=self.inside)

    def delay(self, milliseconds):
        """Lengthen a round trip to the head or the store by this much. One between two such hosts has it twice."""
        side, near, far = (f"{self.name}-{part}" for part in ("side", "near", "far"))
        if self._wire:
            self._wire.kill()
            self._wire.wait()
        else:
            # The head must not answer for its address on this side of the delay.
            _ip(f"link add name {side} type bridge", f"link set {side} arp off up")
            for tap, bridge in ((near, side), (far, "switch")):
                _ip(f"tuntap add {tap} mode tap", f"link set {tap} master {bridge} up")
        wire = [sys.executable, Path(__file__).with_name("delay_line.py"), near, far, str(milliseconds / 2)]
        self._wire = psutil.Popen(wire, stdout=subprocess.PIPE)
        assert self._wire.stdout.readline() == b"up\n"
        self.reconnect()

    def close(self):
        kill(family(self._process) + (family(self._wire) if self._wire else []))


class Cluster:
    """Ray's nodes. With `head="127.0.0.1"` it can have no hosts."""

    def __init__(self, home, port, head=HEAD):
        need("ip", "nsenter")
        self.home = Path(home)
        self.nodes = []
        self.hosts = []
        self.address = f"{head}:{port}"
        self.dashboard = f"http://127.0.0.1:{port + 1}"
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray would probe for a cloud
        self.variables = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1" if head == HEAD else "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": TOKEN,
            "AWS_EC2_METADATA_DISABLED": "true",
            "HF_HUB_OFFLINE": "1",
            # A driver copies a model there from the store.
            "HF_ASSETS_CACHE": str(self.home / "assets"),
            "no_proxy": "*",
            "NO_PROXY": "*",
        }
        # The nodes get no credentials: those must come from the driver.
        self.environment = {"HOME": str(home), "PATH": f"{BIN}:{os.environ['PATH']}", **self.variables}
        self.environment |= {"OMP_WAIT_POLICY": "PASSIVE", "PYTHONUNBUFFERED": "1"}
        # Ray would give its workers a low priority, at which they hardly run on a busy machine.
        self.environment["RAY_worker_niceness"] = "0"
        self.environment |= {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}
        self._port = port
        self._head_address = head
        self._logs = {}

    def start_head(self, *options, **variables):
        own = [f"--port={self._port}", f"--dashboard-port={self._port + 1}", f"--temp-dir={self.home}/ray"]
        own += [f"--node-ip-address={self._head_address}", "--dashboard-host=127.0.0.1", "--num-cpus=0"]
        self.head = self._start_ray(["--head", *own, *options], None, RAY_health_check_period_ms="1000", **variables)
        self._wait_for(self.head)

    def add_host(self, empty=None):
        self.hosts.append(Host(self.home, empty))
        return self.hosts[-1]

    def add_node(self, cpus=1, gpus=0, own_disk=None, host=None):
        """Start a node, by default on a new host. `own_disk` is a folder that is empty there."""
        return self._wait_for(self._start_worker(host or self.add_host(own_disk), cpus, gpus))

    def add_nodes(self, count):
        """Start nodes of one CPU side by side, each on a new host."""
        starting = [self._start_worker(self.add_host(), 1, 0) for _ in range(count)]
        return list(map(self._wait_for, starting))

    def processes(self, text):
        found = []
        for process in (process for node in self.nodes for process in family(node)):
            with suppress(psutil.Error):
                found += [process] if text in " ".join(process.cmdline()) else []
        return found

    def node_of(self, process):
        return next(node for node in self.nodes if process in family(node))

    def start(self, command, host=None, **variables):
        """Start a program that lasts until the cluster is closed, on a host or else on the outer machine."""
        log = self.home / f"node{len(self.nodes)}.log"
        with log.open("w") as file:
            command = [*(host.inside if host else []), *command]
            node = psutil.Popen(command, env=self.environment | variables, stdout=file, stderr=subprocess.STDOUT)
        self.nodes.append(node)
        self._logs[node.pid] = log
        return node

    def close(self):
        kill([process for node in self.nodes for process in family(node)])
        for host in self.hosts:
            host.close()

    def _start_worker(self, host, cpus, gpus):
        options = [f"--address={self.address}", f"--num-cpus={cpus}", f"--num-gpus={gpus}"]
        return self._start_ray(options, host, TMPDIR=str(self.home))

    def _start_ray(self, options, host, **variables):
        command = [BIN / "ray", "start", "--block", f"--object-store-memory={_OBJECT_STORE_BYTES}", *options]
        return self.start(command, host, **variables)

    def _wait_for(self, node):
        log = self._logs[node.pid]
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node


@contextmanager
def empty_cluster(port, head=HEAD):
    """Make a cluster with no node yet, and set its variables in this process while the block lasts."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, pytest.MonkeyPatch.context() as patch:
        made = Cluster(home, port, head)
        for name, value in made.variables.items():
            patch.setenv(name, value)
        try:
            yield made
        finally:
            made.close()

"""A Ray cluster of several nodes on loopback, each in processes of its own. The GPUs are pretend."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

BIN = Path(sys.executable).parent
TOKEN = "ray-token-0123456789abcdef"
_STORE = 100_000_000


def wait_until(condition, seconds=120):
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


class Cluster:
    def __init__(self, home, port):
        if [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] != ["lo"]:
            pytest.skip("needs a network of its own: run `make test-faults`")
        self.home, self.nodes = Path(home), []
        self.address, self.dashboard = f"127.0.0.1:{port}", f"http://127.0.0.1:{port + 1}"
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray would probe for a cloud
        self.variables = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": TOKEN,
            "AWS_EC2_METADATA_DISABLED": "true",
            "HF_HUB_OFFLINE": "1",
        }
        # The nodes get no credentials: those must come from the driver.
        self._environment = {"HOME": str(home), "PATH": f"{BIN}:{os.environ['PATH']}", **self.variables}
        self._environment |= {"OMP_WAIT_POLICY": "PASSIVE", "RAY_health_check_period_ms": "1000"}
        self._environment |= {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}
        self._port = port

    def start_head(self, *options, **variables):
        own = [f"--port={self._port}", f"--dashboard-port={self._port + 1}", f"--temp-dir={self.home}/ray"]
        own += ["--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1", f"--object-store-memory={_STORE}"]
        self.head = self._start([BIN / "ray", "start", "--head", "--block", "--num-cpus=0", *own, *options], variables)

    def add_node(self, cpus=1, gpus=0, own_disk=None):
        """`own_disk` is a folder that is empty on this node, whatever the others put there."""
        hide = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {own_disk} && exec "$@"', "-"]
        command = [sys.executable, __file__, self.address, str(cpus), str(gpus)]
        return self._start([*(hide if own_disk else []), *command], {})

    def processes(self, text):
        found = []
        for process in (process for node in self.nodes for process in family(node)):
            with suppress(psutil.Error):
                found += [process] if text in " ".join(process.cmdline()) else []
        return found

    def node_of(self, process):
        return next(node for node in self.nodes if process in family(node))

    def close(self):
        kill([process for node in self.nodes for process in family(node)])

    def _start(self, command, variables):
        log = self.home / f"node{len(self.nodes)}.log"
        with log.open("w") as file:
            environment = self._environment | variables | {"PYTHONUNBUFFERED": "1"}
            self.nodes.append(node := psutil.Popen(command, env=environment, stdout=file, stderr=subprocess.STDOUT))
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node


if __name__ == "__main__":  # a worker node, made as ray.cluster_utils makes one; `ray start` won't on loopback
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    sizes = {"num_cpus": int(sys.argv[2]), "num_gpus": int(sys.argv[3]), "object_store_memory": _STORE}
    ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
    sizes["runtime_env_dir_name"] = f"shipped-{os.getpid()}"  # or the nodes would unpack a job over one another
    node = Node(RayParams(gcs_address=sys.argv[1], node_ip_address="127.0.0.1", **sizes, **ports), head=False)
    print("Ray runtime started")
    time.sleep(3600)

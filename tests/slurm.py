"""A real Slurm on three test hosts, with its controller on the outer machine. It has no cgroups, and pretend GPUs."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from nodes import HEAD, empty_cluster, need, wait_until

SCRIPT = Path(__file__).parents[1] / "cluster_configs/slurm.sbatch"
_CONFIG = """
ClusterName=test
SlurmctldHost=head({head})
SlurmUser=root
AuthInfo=socket={shared}/munge.socket,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
MessageTimeout=60
ReturnToService=2
GresTypes=gpu
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    """Submits the project's script. `shared` is a folder that every host mounts."""

    def __init__(self, cluster, shared):
        self.cluster = cluster
        self.shared = shared
        hosts = [cluster.add_host() for _ in range(3)]
        config = _CONFIG.format(head=HEAD, shared=shared, home=cluster.home)
        for host in hosts:
            config += f"NodeName={host.name} NodeAddr={host.address} CPUs=2 RealMemory=8000 Gres=gpu:2\n"
        (shared / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        (shared / "slurm.conf").write_text(config)
        # The script must set Ray's variables itself.
        scripts_own = {name for name in cluster.variables if name.startswith("RAY_")}
        self._environment = {name: value for name, value in cluster.environment.items() if name not in scripts_own}
        self._environment |= {"SLURM_CONF": str(shared / "slurm.conf"), "RAY_TMPDIR": str(cluster.home)}

        key = cluster.home / "munge.key"
        key.write_bytes(os.urandom(128))
        key.chmod(0o600)
        files = [f"--{kind}-file={cluster.home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        cluster.start(["munged", "--foreground", "--force", f"--socket={shared}/munge.socket", *files])
        wait_until((shared / "munge.socket").exists)
        cluster.start(["slurmctld", "-D"], **self._environment)
        for host in hosts:
            (host.disk / "spool").mkdir()
            cluster.start(["slurmd", "-D"], host, **self._environment)
        wait_until(lambda: self.call("sinfo", "--noheader", "--format=%t %D").strip() == "idle 3", 60)

    def call(self, *command, **variables):
        environment = self._environment | variables
        return subprocess.check_output(list(map(str, command)), env=environment, cwd=self.shared, text=True)

    def submit(self, *arguments, options=(), **variables):
        sizes = ["--nodes=3", "--cpus-per-task=1", "--gpus-per-task=1", "--mem=2G", *options]
        return self.call("sbatch", "--parsable", *sizes, SCRIPT, *arguments, **variables).strip()

    def field(self, job, name):
        return re.search(rf"\b{name}=(\S+)", self.call("scontrol", "show", "job", job))[1]

    def log(self, job):
        path = self.shared / f"slurm-{job}.out"
        return path.read_text() if path.exists() else ""

    def outcome(self, job):
        """Wait for a job to end, and return its state and its exit status."""
        wait_until(lambda: self.field(job, "JobState") not in ("PENDING", "RUNNING", "COMPLETING"), 800)
        return self.field(job, "JobState"), int(self.field(job, "ExitCode").partition(":")[0])


@contextmanager
def running(shared):
    need("munged", "slurmctld", "slurmd", "sbatch")
    if Path("/proc/self/setgroups").read_text().strip() == "deny":
        pytest.skip("Slurm needs the real root")
    with empty_cluster(0) as cluster:
        yield Slurm(cluster, shared)

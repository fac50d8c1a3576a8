"""Build a BCN on three hosts that share only an S3 server, losing a node and then the driver. Check every sentence.

`make test-nodes` runs a small one. For a large one, with SeaweedFS's `weed` on the PATH as the store:

    make bcn-on-nodes ARGS="news.txt --sentences 10000000 --tokenizer google-bert/bert-base-cased"
"""

import argparse
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import s3 as moto
import s3fs
import tiny
import torch
import transformers as hf
from nodes import STORE, empty_cluster, family, kill, wait_until

SHARD_SIZE = 10_000


@contextmanager
def seaweed(home):
    """Serve S3 from SeaweedFS. The keys, region and endpoint are explicit, as in `s3.serving`."""
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": moto.SECRET}
    place = {"AWS_DEFAULT_REGION": "us-east-1", "AWS_ENDPOINT_URL": f"http://{STORE}:8333"}
    options = ["-s3", f"-ip={STORE}", f"-ip.bind={STORE}", "-master.telemetry=false", "-s3.port.iceberg=0"]
    options += [f"-dir={home}", "-volume.max=100", "-master.volumeSizeLimitMB=1024"]
    with pytest.MonkeyPatch.context() as patch, Path(home, "weed.log").open("w") as log:
        for name, value in (keys | place | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
            patch.setenv(name, value)
        server = psutil.Popen(["weed", "server", *options], stdout=log, stderr=log, cwd=home)
        try:
            wait_until(lambda: any(link.laddr.port == 8333 for link in server.net_connections()))
            # Unlike moto, it can't be slowed or hold up a write. A large job keeps every node busy without that.
            passed = SimpleNamespace(arrived=threading.Event(), release=threading.Event())
            passed.arrived.set()
            yield SimpleNamespace(hold=lambda *_: passed)
        finally:
            kill(family(server))


class Driver:
    """One lc-ray command in a process of its own, whose peak memory and stages are noted."""

    def __init__(self, *arguments):
        self._out, self._err = tempfile.TemporaryFile("w+"), tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [sys.executable, "-m", "lc_ray", *map(str, arguments), "--json"]
        print(f"lc-ray {' '.join(command[3:])}", file=sys.stderr)
        self._began, self._peak = time.monotonic(), 0
        self.process = subprocess.Popen(command, stdout=self._out, stderr=self._err)

    def watch(self, until=lambda: False):
        while self.process.poll() is None and not until():
            with suppress(OSError, TypeError):
                self._peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])
            time.sleep(0.2)

    def has_said(self, text):
        return text.encode() in os.pread(self._err.fileno(), 2**24, 0)

    def end(self, code=0):
        self.watch()
        self._err.seek(0), self._out.seek(0)
        self.said = self._err.read()
        assert self.process.returncode == code, self.said
        self.summary = json.loads(self._out.read() or "null")
        stages = {name: float(seconds) for name, seconds in re.findall(r"(?m)^(\w+): .* in ([\d.]+) s$", self.said)}
        return {"seconds": round(time.monotonic() - self._began), "peak MiB": self._peak // 1024, **stages}


def write_inputs(fs, bucket, home, lines, sentences, tokenizer):
    """Store a tiny random model, a text to find concepts in, and the large corpus, whose lines end in their numbers."""
    torch.manual_seed(0)
    config = hf.BertConfig(vocab_size=len(tokenizer), **tiny.SIZES | {"num_hidden_layers": 1})
    for part in (hf.BertModel(config), tokenizer):
        part.save_pretrained(home / "model")
    fs.put(str(home / "model"), f"{bucket}/model", recursive=True)
    fs.pipe_file(f"{bucket}/run.txt", "\n".join(lines[:2000]).encode())
    with (home / "corpus.txt").open("w", encoding="utf-8") as file:
        file.writelines(f"{line} {number}\n" for number, line in zip(range(sentences), itertools.cycle(lines)))
    fs.put_file(str(home / "corpus.txt"), f"{bucket}/corpus.txt")


def check_labelled_once(fs, bucket, sentences, summary):
    """Read every file of the BCN without lc-ray. Each line must be there once, and each instance at its word."""
    next_id, instances = 0, 0
    names = [sorted(Path(path).name for path in fs.ls(f"{bucket}/bcn/{kind}")) for kind in ("sentences", "instances")]
    assert names[0] == names[1]
    for name in names[0]:
        with fs.open(f"{bucket}/bcn/sentences/{name}") as one, fs.open(f"{bucket}/bcn/instances/{name}") as other:
            shard, found = pq.read_table(one), pq.read_table(other)
        ids = np.arange(next_id, next_id + len(shard))
        words = shard["words"].combine_chunks()
        starts = words.offsets.to_numpy()
        assert (shard["sentence_id"].to_numpy() == ids).all() and (shard["line"].to_numpy() == ids + 1).all()
        assert (words.values.take(starts[1:] - 1).cast("int64").to_numpy() == ids).all()
        places = starts[found["sentence_id"].to_numpy() - next_id] + found["position"].to_numpy()
        assert len(places) and (np.diff(places) > 0).all()
        assert pc.all(pc.equal(words.values.take(places), found["word"])).as_py()
        next_id, instances = next_id + len(shard), instances + len(found)
    assert next_id == summary["sentences"] == sentences and instances == summary["instances"]


def trial(lines, sentences, tokenizer, shard_size=SHARD_SIZE):
    """Run the whole job, and return each command's figures."""
    with (
        empty_cluster(22000) as cluster,
        seaweed(cluster.home) if shutil.which("weed") else moto.serving(STORE) as store,
    ):
        cluster.start_head("--include-dashboard=false")
        workers = cluster.add_nodes(3)
        return _job(cluster, store, workers[0], cluster.home, lines, sentences, tokenizer, shard_size)


def _job(cluster, store, doomed_node, home, lines, sentences, tokenizer, shard_size):
    fs, bucket = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True), "s3://trial"
    fs.mkdir(bucket)
    write_inputs(fs, bucket, home, lines, sentences, tokenizer)
    on_nodes = ["--address", cluster.address, "--workers", 3, "--device", "cpu"]
    figures = {"store": "SeaweedFS" if shutil.which("weed") else "moto"}

    run = ["run", f"{bucket}/run.txt", "-o", f"{bucket}/run", "--model", f"{bucket}/model", "--pretokenized", "-k", 30]
    figures["run"] = Driver(*run, "--layers", 1, "--tagset", "casing", "--backend", "sharded", *on_nodes).end()
    figures["bcn train"] = Driver("bcn", "train", f"{bucket}/run", "--threshold", 0.97, "--device", "cpu").end()

    def has_reached(share):
        def is_past():
            names = fs.glob(f"{bucket}/bcn/shards/*.json")
            return any(int(Path(name).stem) > share * sentences - shard_size for name in names)

        return is_past

    build = ["bcn", "build", f"{bucket}/run", f"{bucket}/corpus.txt", "-o", f"{bucket}/bcn", "--shard-size", shard_size]
    first = Driver(*build, *on_nodes)
    first.watch(until=has_reached(0.25))
    # The node must have work in hand when it is lost. A slow store keeps the others from finishing meanwhile.
    store.seconds_a_request = 1
    held = store.hold("bcn/instances", {cluster.hosts[0].address})
    first.watch(until=held.arrived.is_set)
    kill(family(doomed_node))
    held.release.set()
    first.watch(until=lambda: first.has_said("Ray lost a worker"))
    store.seconds_a_request = 0
    first.watch(until=has_reached(0.6))
    first.process.kill()
    figures["bcn build, killed"] = first.end(-9)
    fs.rm_file(f"{bucket}/bcn/.lock")  # or the next driver would wait for the lease to end
    cluster.add_node(host=cluster.hosts[0])
    second = Driver(*build, *on_nodes)
    figures["bcn build, resumed"] = second.end() | {"sentences": second.summary["labelled_now"]}
    assert "Ray lost a worker" in first.said and 0 < second.summary["labelled_now"] < 0.6 * sentences, first.said
    check_labelled_once(fs, bucket, sentences, second.summary)

    export = Driver("bcn", "export", f"{bucket}/bcn", "-o", f"{bucket}/export", "--address", cluster.address)
    figures["bcn export"] = export.end()
    rows = sum(pq.read_metadata(path, filesystem=fs).num_rows for path in fs.ls(f"{bucket}/export/data"))
    assert rows == export.summary["instances"] == second.summary["instances"]
    figures["instances"] = rows
    figures["MiB"] = {name: fs.du(f"{bucket}/{name}") // 2**20 for name in ("corpus.txt", "bcn", "export")}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path, help="Text that is split at spaces. It is repeated as often as needed.")
    parser.add_argument("--sentences", type=int, default=1_000_000)
    parser.add_argument("--tokenizer", required=True, help="A model that is in the Hugging Face cache already.")
    given = parser.parse_args()
    text = [line for line in given.text.read_text("utf-8").split("\n") if line.strip()]
    tokenizer = hf.AutoTokenizer.from_pretrained(given.tokenizer, local_files_only=True)
    print(json.dumps(trial(text, given.sentences, tokenizer), indent=1))

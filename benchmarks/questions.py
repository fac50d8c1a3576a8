"""`python -m benchmarks questions`: `bcn search` and `bcn diff` on a synthetic BCN, beside a scan of its instances."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lc_ray.bench.harness import Caps, Row, measure

LABEL = "SEM:named_entity:location"
CONCEPT = 480
WORD = "Two Albanian violinists toured [[Madagascar]]."


def bench_questions(
    output: str, sizes: Sequence[int], keep: str | None, diff: bool, like: bool, caps: Caps
) -> dict[str, Any]:
    """Time each question at each size. Every time is that of a new process, with its start-up."""
    from benchmarks.synthetic_bcn import write_bcn
    from lc_ray.bcn.building.ledger import open_bcn
    from lc_ray.bench.record import Record

    record = Record("questions", output, caps, "cpu", "instances", "synthetic: the concepts and labels of bert-news")
    for size in sorted(sizes):
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as root:
            bcn = f"{keep or root}/bcn-{size}"
            instances = (open_bcn(bcn) if Path(bcn).exists() else write_bcn(bcn, size)).totals.instances
            search = ["-m", "lc_ray", "bcn", "search", bcn, "--json"]
            commands: dict[str, list[Any]] = {
                "lc-ray: a concept, the first time": [*search, "--concept", CONCEPT],
                "lc-ray: a label, the first time": [*search, "--label", LABEL],
                "lc-ray: a concept": [*search, "--concept", CONCEPT],
                "lc-ray: a label": [*search, "--label", LABEL],
                "lc-ray: a label, documents": [*search, "--label", LABEL, "--rows", "documents"],
                "lc-ray: a label, the top 100": [*search, "--label", LABEL, "--top", 100],
                "a pyarrow scan: a concept": ["-c", _SCAN, bcn, "concept", CONCEPT],
                "a pyarrow scan: a label": ["-c", _SCAN, bcn, "label", LABEL],
            }
            if like:
                commands["lc-ray: like a word"] = [*search, "--like", WORD]
                commands["lc-ray: like a sentence"] = [*search, "--like", WORD.replace("[[", "").replace("]]", "")]
            if diff:
                commands["lc-ray: diff"] = ["-m", "lc_ray", "bcn", "diff", bcn, "--by", "year", "-o", f"{root}/diff"]
            for name, arguments in commands.items():
                record.add(name, instances, measure(in_python, caps, arguments=list(map(str, arguments))))
    return record.finish()


def in_python(arguments: list[str]) -> Row:
    """Time a new Python process with these arguments, and keep the ids of the sentences that it prints."""
    began = time.perf_counter()
    printed = subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout
    seconds = time.perf_counter() - began
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    hits = json.loads(printed)["hits"] if printed.startswith("{") else []
    return {
        "seconds": seconds,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "found": [hit["sentence_id"] for hit in hits],
    }


# The peer only adds up each sentence's confidences. It reads no sentence, so it can't allow for length or copies.
_SCAN = """
import json
import sys

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

bcn, kind, wanted = sys.argv[1:]
instances = ds.dataset(f"{bcn}/instances")
if kind == "concept":
    found = instances.to_table(["sentence_id", "confidence"], filter=pc.field("concept") == int(wanted))
else:
    batches = []
    for batch in instances.to_batches(["sentence_id", "confidence", "labels"]):
        rows = pc.list_parent_indices(batch["labels"]).filter(pc.starts_with(batch["labels"].flatten(), wanted))
        batches.append(batch.drop_columns("labels").take(rows.unique()))
    found = pa.Table.from_batches(batches)
sums = found.group_by("sentence_id").aggregate([("confidence", "sum")])
print(json.dumps({"hits": sums.take(pc.top_k_unstable(sums, 10, ["confidence_sum"])).to_pylist()}))
"""

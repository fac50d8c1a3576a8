"""`python -m benchmarks.web`: a BCN of many zstd files of documents on Ray, at a tenth of the corpus and at the whole.

The documents are made of random sentences of the given news. The model is the embedding layer of a random BERT, 32
wide, so that nearly all the time is lc-ray's own.
"""

import argparse
import json
import re
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import transformers

import lc_ray
from lc_ray.corpus.text import read_lines
from lc_ray.stages.estimating import bytes_under

_DOCUMENTS_A_FILE = 5000
_SENTENCES_A_PARAGRAPH = 4
_SPACE_BEFORE_MARK = re.compile(r" ([.,;:?!)%]|'s|n't|'re|'ve)(?= |$)")


def write_corpus(sentences: list[str], folder: Path, size: float) -> None:
    """Write files of documents until they take `size` bytes. A document has 26 sentences on average."""
    random = np.random.default_rng(0)
    folder.mkdir(parents=True)
    number = 0
    while bytes_under(folder) < size:
        lengths = random.geometric(1 / 24, _DOCUMENTS_A_FILE) + 2
        rows = "".join(json.dumps(_document(sentences, length, number, random)) + "\n" for length in lengths)
        (folder / f"{number:04d}.jsonl.zst").write_bytes(pa.Codec("zstd", 1).compress(rows.encode(), asbytes=True))
        number += 1


def _document(sentences: list[str], length: int, file: int, random: np.random.Generator) -> dict[str, Any]:
    drawn = [sentences[row] for row in random.integers(len(sentences), size=length)]
    starts = range(0, length, _SENTENCES_A_PARAGRAPH)
    return {
        "text": "\n".join(" ".join(drawn[start : start + _SENTENCES_A_PARAGRAPH]) for start in starts),
        "id": f"<urn:uuid:{uuid.UUID(bytes=random.bytes(16))}>",
        "url": f"https://example.org/{random.bytes(12).hex()}",
        "dump": f"part-{file // 10}",
        "score": round(random.random(), 6),
    }


def make_run(sentences: list[str], home: Path, tokenizer_name: str) -> None:
    """Make the tiny model, its concepts and their classifier."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_name)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    torch.manual_seed(0)
    model = transformers.BertModel(transformers.BertConfig.from_dict(sizes | {"vocab_size": len(tokenizer)}))
    model.save_pretrained(home / "model")
    tokenizer.save_pretrained(home / "model")
    run = lc_ray.discover(sentences[:2000], home / "run", model=home / "model", layers=[0], k=30, tagset="casing")
    lc_ray.train_classifier(run)


def measure(home: Path, files: list[Path]) -> dict[str, Any]:
    """Build a BCN of some files in a process of its own, and watch that process and Ray's."""
    output = home / f"bcn-{len(files)}"
    command = ["bcn", "build", home / "run", *files, "--layer", 0, "--split-sentences", "--engine", "ray", "-o", output]
    began = time.monotonic()
    driver = psutil.Popen([sys.executable, "-m", "lc_ray", *map(str, command), "--json"], stdout=subprocess.PIPE)
    figures = {"driver_bytes": 0.0, "all_processes_bytes": 0.0}
    cpu_seconds: dict[int, float] = {}
    while driver.poll() is None:
        if "first_shard_seconds" not in figures and any(output.glob("shards/*.json")):
            figures["first_shard_seconds"] = time.monotonic() - began
        with suppress(psutil.Error):
            family = [driver, *driver.children(recursive=True)]
            cpu_seconds |= {process.pid: sum(process.cpu_times()[:2]) for process in family}
            figures["driver_bytes"] = max(figures["driver_bytes"], driver.memory_info().rss)
            # Memory that several processes share counts once.
            together = sum(process.memory_full_info().pss for process in family)
            figures["all_processes_bytes"] = max(figures["all_processes_bytes"], together)
        time.sleep(3)
    seconds = time.monotonic() - began
    summary = json.loads(driver.communicate()[0])
    documents = sum(pq.read_metadata(file).num_rows for file in output.glob("documents/*"))
    if documents != _DOCUMENTS_A_FILE * len(files):
        raise SystemExit(f"{output} has {documents:,} documents, and the corpus has another number.")
    return figures | {
        "files": len(files),
        "corpus_bytes": sum(file.stat().st_size for file in files),
        "seconds": seconds,
        "cpu_seconds": sum(cpu_seconds.values()),
        **{name: summary[name] for name in ("sentences", "words", "instances")},
        "stored_bytes": {
            name: bytes_under(output / name) for name in ("corpus", "documents", "sentences", "instances")
        },
    }


def main() -> None:
    """Make what the folder lacks, and print the figures of both builds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("news", help="Text with a sentence a line.")
    parser.add_argument("folder", type=Path, help="Where to work. It needs eight times the corpus's size.")
    parser.add_argument("--megabytes", type=int, default=1000, help="The corpus's size, compressed.")
    parser.add_argument("--tokenizer", default="google-bert/bert-base-cased")
    given = parser.parse_args()
    sentences = [_SPACE_BEFORE_MARK.sub(r"\1", line) for _, line in read_lines(given.news) if line.strip()]
    if not (given.folder / "web").exists():
        write_corpus(sentences, given.folder / "web", given.megabytes * 10**6)
    if not (given.folder / "run").exists():
        make_run(sentences, given.folder, given.tokenizer)
    files = sorted((given.folder / "web").iterdir())
    for count in (max(1, round(len(files) / 10)), len(files)):
        print(json.dumps(measure(given.folder, files[:count]), indent=1))


if __name__ == "__main__":
    main()

"""Commands that between them store every kind of result, with most settings away from their defaults.

`python released_folders.py stored/NAME.zip`, run with a released version, stores what they make.
"""

import json
import os
import shutil
import sys
from pathlib import Path

# Where the folders were made. A test replaces it, in their records, by where it has unpacked them.
HOME = "/tmp/lc-ray-stored"
MODEL = "--model model"
SMALL = f"{MODEL} --layers 1 -k 4"
COMMANDS = {
    "tagger": f"tagger train tagged.conll -o tagger {MODEL} --layers 1,2 --epochs 1",
    "plain": f"run text.txt -o plain {SMALL} --tagset casing",
    "many": f"run text.txt -o many {MODEL} --layers 0,3 -k 5 --language de --sample 30 --seed 3 --min-count 1 "
    "--max-occurrences 3 --drop-above 20 --drop-closed-class --words words.txt --pooling last --dtype bfloat16 "
    "--store-dtype float32 --normalize standardize --stability 1 --threshold 0.5 --min-types 2 --union 3 "
    "--encoding cp1252 --split-sentences --skip-long-lines --tagset casing --tagset own=lexicon.tsv",
    "tagged": f"run tagged.conll -o tagged {SMALL} --keep-all --method kmeans --normalize l2 --tagset ngram "
    "--tagset learned=tagger --tagset gold=column:2",
    "labelled": f"run text.txt -o labelled {SMALL} --pretokenized --method single --tagset casing "
    "--tagset file=text.label",
    "table": f"run table.csv -o table {SMALL} --text-column body --method kmeans --backend sharded --tagset casing",
    "classifier": "bcn train plain",
    "classifier with settings": "bcn train tagged --layer 1 --precision 0.6",
    "bcn": "bcn build plain text.txt -o bcn --threshold 0.5",
    "pov": f"pov text.txt -o pov {MODEL} --mask random --layers 2 --max-k 2 --probes bow",
    "export": "export plain -o exported --format conceptx",
    "imported clusters": "import exported -o imported",
    "imported vectors": "import activations.hdf5 -o activations -k 3 --layers 0",
}


def write_inputs(folder):
    import h5py
    import numpy as np
    import tiny

    lines = [line for line in tiny.SAMPLE if line.isascii() and '"' not in line][:40]
    tags = [["long" if len(word) > 4 else "short" for word in line.split()] for line in lines]
    columns = ["".join(map("{} {}\n".format, line.split(), row)) for line, row in zip(lines, tags, strict=True)]
    texts = {
        "text.txt": lines,
        "text.label": map(" ".join, tags),
        "tagged.conll": columns,
        "table.csv": ["id,body", *(f'{number},"{line}"' for number, line in enumerate(lines))],
        "words.txt": ["the", "said"],
        "lexicon.tsv": ["politics\tminister\tparliament\tvote*"],
    }
    for name, text in texts.items():
        (folder / name).write_text("\n".join(text) + "\n", encoding="utf-8")
    for part in tiny.build("bert"):
        part.save_pretrained(folder / "model")
    with h5py.File(folder / "activations.hdf5", "w") as file:
        for number, layers in enumerate(np.random.default_rng(0).normal(size=(10, 1, 4, 6)).astype(np.float32)):
            file[str(number)] = layers
        index = json.dumps({f"the w{number} ran far": str(number) for number in range(10)})
        file.create_dataset("sentence_to_index", data=[index], dtype=h5py.string_dtype())


def store(archive):
    from lc_ray.cli import app

    folder = Path(HOME)
    folder.mkdir()
    write_inputs(folder)
    os.chdir(folder)
    for command in COMMANDS.values():
        app([*command.split(), "--json"], standalone_mode=False)
    for pattern in ("*.html", "*.png", "*.pdf", "*.svg"):  # large, and made again by every rerun
        for path in folder.rglob(pattern):
            path.unlink()
    shutil.make_archive(str(archive.with_suffix("")), "zip", folder)
    shutil.rmtree(folder)


if __name__ == "__main__":
    store(Path(sys.argv[1]).resolve())

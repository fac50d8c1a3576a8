"""Try an installed image: import every library that it asks for, and run the discovery job on Ray.

    python docker/trial.py JOBS_FOLDER REQUIREMENT...

docker/check.py runs this with the image's Python, in an empty folder. It needs no network and no data of NLTK's.
"""

import importlib
import re
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

import numpy as np
import transformers
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

import lc_ray

CONCEPTS = 20
LAYER = 1
# The distributions whose largest folder is not their package.
MODULES = {"backports-zstd": "backports.zstd"}


def libraries(requirements: list[str]) -> set[str]:
    """Name the distributions that the image asks for. A path stands for lc-ray's own requirements, with its extras."""
    names = set()
    for text in requirements:
        if not text.startswith("/"):
            names.add(Requirement(text).name)
            continue
        extras = re.findall(r"\w+", text.rpartition("[")[2])
        for need in map(Requirement, metadata.requires("lc-ray") or []):
            if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in extras):
                names.add(need.name)
    return set(map(canonicalize_name, names))


def import_all(names: set[str]) -> None:
    """Import each distribution's largest package, which fails if a pin doesn't suit it."""
    for name in sorted(names):
        sources = [file for file in metadata.files(name) or [] if file.suffix == ".py"]
        tops = [file.parts[0].removesuffix(".py") for file in sources]
        importlib.import_module(MODULES.get(name) or max(set(tops), key=tops.count))


def save_model(corpus: str, folder: str) -> None:
    """Save a small BERT with random weights, whose vocabulary is the corpus's words."""
    words = sorted(set(Path(corpus).read_text(encoding="utf-8").split()))
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": LAYER, "num_attention_heads": 2, "intermediate_size": 64}
    transformers.set_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces), **sizes)).save_pretrained(folder)


def main(jobs: str, *requirements: str) -> None:
    """Import the libraries, run the job, and demand the concepts that SciPy finds in the job's vectors."""
    names = libraries(list(requirements))
    import_all(names)
    corpus = str(resources.files("lc_ray") / "data" / "sample.txt")
    save_model(corpus, "model")
    flags = f"-o run --model model --layers {LAYER} -k {CONCEPTS} --tagset casing --engine ray --workers 1"
    subprocess.run([sys.executable, Path(jobs, "discover.py"), corpus, *flags.split()], check=True, stdout=sys.stderr)

    run = lc_ray.open_run("run")
    vectors = np.asarray(run.vectors(LAYER), np.float64)
    expected = hierarchy.fcluster(hierarchy.linkage(vectors, "ward"), CONCEPTS, "maxclust")
    if adjusted_rand_score(expected, run.concepts(LAYER)) != 1:
        sys.exit("The job's concepts are not SciPy's.")
    print(f"Its {len(names)} libraries import, and its job on Ray gives SciPy's concepts for {len(vectors):,} vectors.")


if __name__ == "__main__":
    main(*sys.argv[1:])

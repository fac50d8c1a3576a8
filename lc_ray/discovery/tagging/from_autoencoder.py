"""Tags that are the features of a sparse autoencoder.

The source is the checkpoint's place, and may end in some features' numbers, as in `saes/layers.5#12,40`.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import torch

from lc_ray.devices import BUSY
from lc_ray.encode.autoencoder import Autoencoder
from lc_ray.encode.autoencoder_files import read_autoencoder
from lc_ray.encode.autoencoder_hooks import hook_of
from lc_ray.engine.base import Advance
from lc_ray.errors import InputError
from lc_ray.run.records import Result, digest
from lc_ray.stages.autoencoder_inputs import AutoencoderInputs, InputReader
from lc_ray.stages.shards import ShardJob
from lc_ray.store.folder import Folder
from lc_ray.tags.catalogue import AUTOENCODER
from lc_ray.tags.tag_set import TagSet
from lc_ray.tags.tagging import from_labels


@dataclass(frozen=True)
class FeatureTags:
    """An autoencoder, the layer that it reads, and the features that are tags. None stands for the strongest one."""

    autoencoder: Autoencoder
    layer: int
    features: list[int] | None

    @classmethod
    def read(cls, name: str, source: str) -> "FeatureTags":
        """Read the source of the tag set `name`. Raises InputError if it can't serve."""
        place, has_list, listed = source.partition("#")
        if has_list and not re.fullmatch(r"f?\d{1,9}(,f?\d{1,9})*", listed):
            raise InputError(f"--tagset {name}: after #, give features by their numbers, such as 12,40.")
        autoencoder = read_autoencoder(place)
        features = sorted({int(number) for number in re.findall(r"\d+", listed)})
        if features and features[-1] >= autoencoder.features:
            raise InputError(f"--tagset {name}: the autoencoder has features 0 to {autoencoder.features - 1}.")
        hook = hook_of(autoencoder)
        if hook is None:
            raise InputError(
                f"--tagset {name}: the checkpoint doesn't say which layer it reads. sparsify's must be in a folder "
                "that is named after its module, such as layers.5, and SAELens's needs a hook_name."
            )
        return cls(autoencoder, hook.layer, features or None)

    @property
    def content(self) -> str:
        """A hash of all that decides the tags, besides the vectors."""
        return digest(self.autoencoder.checksum(), self.features)


def identify_autoencoder(name: str, source: str) -> TagSet:
    """Look at a checkpoint, and describe its tag set."""
    tags = FeatureTags.read(name, source)
    which = f"{len(tags.features):,} feature(s)" if tags.features else "The strongest feature"
    description = f"{which} of a sparse autoencoder on layer {tags.layer}"
    place, sign, listed = source.partition("#")
    lasting = str(Path(place).resolve()) if Path(place).exists() else place
    return TagSet(name, description, AUTOENCODER, source=lasting + sign + listed, content=tags.content)


class FeatureTagger:
    """A worker that tags each shard with the features that fire on it. `features` are as in `FeatureTags`."""

    def __init__(
        self,
        folder: Folder,
        tagset: TagSet,
        inputs: AutoencoderInputs,
        features: list[int] | None,
        vectors: Result,
        device: str,
    ) -> None:
        self._reader = InputReader(folder, inputs, vectors, device)
        self._tagset = tagset
        self._autoencoder = inputs.autoencoder.to(device)
        self._features = features
        self._device = device

    def __call__(self, job: ShardJob[str], advance: Advance) -> None:
        vectors = torch.from_numpy(self._reader.vectors(job.start, job.stop, job))
        with BUSY.working():
            labels = [label for batch in vectors.split(self._autoencoder.batch_rows) for label in self._labels(batch)]
        job.slots[self._tagset.name].add_part(job.start, job.stop, from_labels(labels, self._tagset, job.start))
        advance(len(job.sentence_ids))

    def close(self) -> None:
        """Abandon the shards under way."""
        self._reader.close()

    def _labels(self, vectors: torch.Tensor) -> list[str]:
        """Give each vector a label such as `f12|||f40`, which is empty if none of the features fires."""
        encoding = self._autoencoder.encode(self._autoencoder.as_trained(vectors.to(self._device)))
        activations = encoding.activations.abs()
        if self._features is None:
            highest, strongest = activations.max(1)
            return [
                f"f{feature}" if fires else ""
                for feature, fires in zip(strongest.tolist(), (highest > 0).tolist(), strict=True)
            ]
        labels = []
        for fires in (activations[:, self._features] > 0).cpu().numpy():
            labels.append("|||".join(f"f{self._features[column]}" for column in fires.nonzero()[0]))
        return labels

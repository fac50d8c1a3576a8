"""Pinning a BCN to a concept pack, which stands in for a run. The BCN then needs neither."""

from dataclasses import replace

import pyarrow as pa

from lc_ray.bcn.building.ledger import BcnPins, CorpusFile, PinnedPack
from lc_ray.bcn.packs.pack import Pack, unpack
from lc_ray.bcn.settings import BuildSettings
from lc_ray.errors import InputError
from lc_ray.store.folder import Folder


def check_fits_pack(pack: Pack, settings: BuildSettings) -> None:
    """Raise InputError for a setting that asks for what a pack doesn't hold."""
    layer = pack.card["layer"]
    if settings.layer not in (None, layer):
        raise InputError(f"--layer is {settings.layer}, and {pack.name} is for layer {layer}. Leave out --layer.")
    if settings.words == "selected":
        raise InputError("--words selected needs the run's vocabulary, which a pack lacks. Give similar or all.")


def pin_pack(folder: Folder, pack: Pack, settings: BuildSettings, device: str, files: list[CorpusFile]) -> BcnPins:
    """Copy a pack's classifier and labels into a BCN's folder, and return the record of them. See `pin`."""
    check_fits_pack(pack, settings)
    unpacked = unpack(pack, folder)
    spec = unpacked.spec
    threshold = spec.threshold if settings.threshold is None else settings.threshold
    concepts = pack.concepts.drop_columns(["words", "counts"])
    if threshold != spec.threshold:
        # The pack scores single concepts only at its own threshold.
        unknown = pa.nulls(spec.k, pa.float64())
        concepts = concepts.drop_columns("held_out_precision").append_column("held_out_precision", unknown)
    precisions = {row.threshold: row.precision for row in unpacked.record.thresholds}
    listed = unpacked.record.all_left_out_words if settings.words == "similar" else []
    tables = {
        "concepts": concepts,
        "words": pa.table({"word": pa.array([], pa.string()), "count": pa.array([], pa.int64())}),
        "listed": pa.table({"word": pa.array(listed, pa.string())}),
    }
    return BcnPins(
        files=files,
        classifier="",
        spec=replace(spec, threshold=threshold),
        figures={"held_out": {"precision": precisions.get(threshold)}},
        dtype=spec.dtype_on(device) if settings.dtype == "auto" else settings.dtype,
        words=settings.words,
        listed_are_kept=False,
        # A pack can't recognise the sentences that it was made from.
        include_training=True,
        tables={name: folder.put_table(f"pinned/{name}", table) for name, table in tables.items()},
        run=pack.location,
        pack=PinnedPack(pack.checksum, unpacked.record.about),
    )

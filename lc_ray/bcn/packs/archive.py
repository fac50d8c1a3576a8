"""A pack's file: a zip archive of `pack.json` and `weights.safetensors`. Neither can hold code.

The weights are float16, after each dimension has been divided by its largest value. That halves the file.
"""

import io
import json
import zipfile
import zlib

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import ValidationError

from lc_ray.bcn.packs.record import APPLICATION, FORMAT, PackRecord
from lc_ray.errors import InputError

LARGEST_PACK = 2**29
_RECORD = "pack.json"
_WEIGHTS = "weights.safetensors"
_LARGEST_MEMBER = {_RECORD: 2**26, _WEIGHTS: LARGEST_PACK}
# What zipfile raises for a file that is cut short, altered, or encrypted.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError, OverflowError)
# The names of the tensors that tell an unknown word start so.
_STRANGENESS = "strangeness/"

Tensors = dict[str, np.ndarray]


def write_archive(record: PackRecord, weights: bytes) -> bytes:
    """Make a pack's file. `weights` is a serialised `Classifier`. The same arguments give the same bytes.

    Raises:
        InputError: The pack would be too large to read again.
    """
    tensors = safetensors.numpy.load(weights)
    largest = np.abs(tensors["weight"]).max(0)
    tensors["scale"] = np.where(largest > 0, largest, 1).astype(np.float32)
    tensors["weight"] = (tensors["weight"] / tensors["scale"]).astype(np.float16)
    members = {_RECORD: record.model_dump_json().encode(), _WEIGHTS: safetensors.numpy.save(tensors)}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            if len(content) > _LARGEST_MEMBER[name]:
                raise InputError(f"A pack's {name} takes at most {_LARGEST_MEMBER[name]:,} bytes. Use a lower -k.")
            # A member that is given by its ZipInfo has a fixed date.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=9)
    return file.getvalue()


def read_archive(content: bytes, name: str) -> tuple[PackRecord, bytes]:
    """Check a pack's file, and return its record and its serialised `Classifier`. `name` is for messages.

    Raises:
        InputError: The file is no pack, is damaged, or is in a later format.
    """
    record = _parse_record(_read_member(content, _RECORD, name), name)
    tensors = _parse_weights(_read_member(content, _WEIGHTS, name), record, name)
    tensors["weight"] = tensors["weight"].astype(np.float32) * tensors.pop("scale")
    return record, safetensors.numpy.save(tensors)


def without_strangeness(weights: bytes) -> bytes:
    """Make a serialised `Classifier` take every word for known."""
    tensors = safetensors.numpy.load(weights)
    return safetensors.numpy.save({name: tensors[name] for name in tensors if not name.startswith(_STRANGENESS)})


def _unusable(name: str, reason: str) -> InputError:
    return InputError(
        f"{name} is not a usable concept pack: {reason}. Get it again, or make it with `lc-ray bcn pack`."
    )


def _read_member(content: bytes, member: str, name: str) -> bytes:
    """Unpack one of the archive's files, unless it would take too much memory."""
    limit = _LARGEST_MEMBER[member]
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entry = archive.getinfo(member)
            # zipfile stops at the stated size, but only with these two methods does it do so before unpacking.
            is_bounded = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if is_bounded and entry.file_size <= limit:
                with archive.open(entry) as file:
                    return file.read(entry.file_size + 1)
    except KeyError:
        raise _unusable(name, f"it has no {member}") from None
    except _ZIP_ERRORS as error:
        raise _unusable(name, f"it is no whole zip archive ({error})") from None
    raise _unusable(name, f"its {member} is over {limit:,} bytes, or is compressed in an unknown way")


def _parse_record(text: bytes, name: str) -> PackRecord:
    try:
        values = json.loads(text)
    except (ValueError, RecursionError):
        raise _unusable(name, f"its {_RECORD} is not JSON") from None
    if not isinstance(values, dict) or values.get("application") != APPLICATION:
        raise _unusable(name, f"its {_RECORD} is another program's")
    if values.get("format") not in range(1, FORMAT + 1):
        raise InputError(
            f"{name} has pack format {values.get('format')!r:.20}, and this lc-ray reads up to {FORMAT}. "
            "Upgrade lc-ray."
        )
    try:
        return PackRecord.model_validate_json(text)
    except ValidationError as errors:
        error = errors.errors()[0]
        place = "".join(f", {part!s:.40}" for part in error["loc"])
        reason = error["msg"].removeprefix("Value error, ").rstrip(".")
        raise _unusable(name, f"in {_RECORD}{place}: {reason:.300}") from None


def _parse_weights(content: bytes, record: PackRecord, name: str) -> Tensors:
    try:
        tensors = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise _unusable(name, f"its {_WEIGHTS} can't be read") from None
    k = record.spec.k
    width = record.spec.reading.width(record.spec.model)
    expected = {
        "weight": ((k, width), "float16"),
        "scale": ((width,), "float32"),
        "bias": ((k,), "float32"),
        "mean": ((width,), "float32"),
        "unit": ((), "bool"),
    }
    of_strangeness = {
        "mean": ((width,), "float32"),
        "scale": ((width,), "float32"),
        "whitening": ((width, width), "float16"),
        "centroids": ((k, width), "float16"),
        "radii": ((k,), "float32"),
        "percentiles": ((99,), "float32"),
        "far_from_all": ((), "float32"),
    }
    if record.measures_strangeness:
        expected |= {_STRANGENESS + key: form for key, form in of_strangeness.items()}
    if {key: (tensor.shape, tensor.dtype.name) for key, tensor in tensors.items()} != expected:
        raise _unusable(name, f"its weights are not those of {k:,} concepts of vectors {width:,} wide")
    # A bias of -inf marks a concept that had nothing to learn from, and an infinite percentile one that isn't known.
    numbers = tensors | {"bias": tensors["bias"][~np.isneginf(tensors["bias"])]}
    percentiles = np.hstack([numbers.pop(_STRANGENESS + key, 0) for key in ("percentiles", "far_from_all")])
    if not all(array.size and np.isfinite(array).all() for array in numbers.values()) or np.isnan(percentiles).any():
        raise _unusable(name, "some of its weights are not finite")
    return tensors

"""Working with a BCN once it is built, and with taggers."""

from typing import Any

from lc_ray.counterparts.any_command import Location, Summary, run_command


def export_bcn(bcn: Location, output: Location | None = None, **settings: Any) -> Summary:
    """Join a BCN's instances with its run's labels, and write a data set with its card.

    Args:
        bcn: The folder that `build_bcn` made.
        output: The data set's folder. The default is `export` inside the BCN.
        **settings: The flags of `lc-ray bcn export` with underscores, and `progress`.

    Returns:
        The summary of `lc-ray bcn export --json`.

    Raises:
        InputError: The BCN is unfinished, or a setting or the folder can't be used.

    Examples:
        >>> built = lc_ray.build_bcn("runs/bert", "news.txt", "bcn", threshold=0.5, progress=False)
        >>> lc_ray.export_bcn("bcn", "data-set", progress=False)["instances"] == built["instances"]
        True
    """
    return run_command("bcn export", bcn, output, **settings)


def find_neurons(bcn: Location, output: Location | None = None, **settings: Any) -> Summary:
    """Rank the neurons that carry a label, a concept or a tag, and find the fewest that suffice.

    Args:
        bcn: The folder that `build_bcn` made.
        output: The report's folder. The default is one under `neurons` inside the BCN.
        **settings: The flags of `lc-ray bcn neurons` with underscores, and `progress`. One of `label`, `concept` and
            `tag` is needed.

    Returns:
        The summary of `lc-ray bcn neurons --json`, with the `chosen` neurons.

    Raises:
        InputError: The target doesn't exist or has too few occurrences, or a setting can't be used.

    Examples:
        >>> built = lc_ray.build_bcn("runs/bert", "news.txt", "bcn", progress=False)
        >>> lc_ray.find_neurons("bcn", tag="casing:title", layers=0, size=100, progress=False)["instances"]
        100
    """
    return run_command("bcn neurons", bcn, output, **settings)


def train_tagger(file: Location, output: Location, **settings: Any) -> Summary:
    r"""Train a tagger on a Hugging Face encoder, for `discover(..., tagset="NAME=DIR")`. Calling again resumes.

    Args:
        file: Tagged sentences, such as CoNLL columns or CoNLL-U.
        output: The tagger's folder.
        **settings: The flags of `lc-ray tagger train` with underscores, and `progress`.

    Returns:
        The summary of `lc-ray tagger train --json`.

    Raises:
        InputError: The file, the model, a setting or the folder can't be used.

    Examples:
        >>> with open("tagged.conll", "w") as file:
        ...     file.writelines(f"the DT\n{number} CD\n\n" for number in range(50))
        >>> model = lc_ray.open_run("runs/bert").settings["model"]
        >>> summary = lc_ray.train_tagger("tagged.conll", "taggers/pos", model=model, epochs=1, progress=False)
    """
    return run_command("tagger train", file, output, **settings)


def evaluate_tagger(tagger: Location, file: Location, **settings: Any) -> Summary:
    """Score a tagger on tagged sentences.

    Args:
        tagger: A folder from `train_tagger`, or a Hugging Face model for token classification.
        file: Tagged sentences, such as CoNLL columns or CoNLL-U.
        **settings: The flags of `lc-ray tagger eval` with underscores, and `progress`.

    Returns:
        The summary of `lc-ray tagger eval --json`, with the `accuracy`.

    Raises:
        InputError: The tagger, the file or a setting can't be used.

    Examples:
        >>> lc_ray.evaluate_tagger("taggers/pos", "tagged.conll", progress=False)["words"]
        100
    """
    return run_command("tagger eval", tagger, file, **settings)

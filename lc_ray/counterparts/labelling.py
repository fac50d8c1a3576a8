"""Exporting a run's answers, measuring their agreement, and having a language model suggest labels."""

from typing import Any

from lc_ray.counterparts.any_command import Location, RunLike, Summary, run_command


def export_labels(run: RunLike, output: Location | None = None, **settings: Any) -> Summary:
    """Give every answer of every annotator, in the form that `import_labels` reads.

    Args:
        run: A `Run`, or the path or URL of its folder.
        output: A CSV file to write. Without one, the summary has the `rows`.
        **settings: The flags of `lc-ray labels export` with underscores.

    Returns:
        The summary of `lc-ray labels export --json`, with the number of `answers`.

    Raises:
        InputError: The run is unfinished, or the file can't be written.

    Examples:
        >>> lc_ray.open_run("runs/bert").label(3, 0, "SEM:place", annotator="ann")
        >>> [row["labels"] for row in lc_ray.export_labels("runs/bert")["rows"]]
        ['SEM:place']
    """
    return run_command("labels export", run, output=output, **settings)


def label_agreement(run: RunLike, **settings: Any) -> Summary:
    """Measure how far the annotators agree with each other and with the consolidated answers.

    Args:
        run: A `Run`, or the path or URL of its folder.
        **settings: The flags of `lc-ray labels agreement` with underscores, such as `layer=12`.

    Returns:
        The summary of `lc-ray labels agreement --json`, with the figures of `q1` and of `q2`.

    Raises:
        InputError: The run is unfinished, or a setting can't be used.

    Examples:
        >>> "fleiss_kappa" in lc_ray.label_agreement("runs/bert")["q1"]
        True
    """
    return run_command("labels agreement", run, **settings)


def suggest_labels(run: RunLike, **settings: Any) -> Summary:
    """Have a language model propose a label for each concept, and score it. Calling again resumes.

    Args:
        run: A `Run`, or the path or URL of its folder.
        **settings: The flags of `lc-ray labels suggest` with underscores, of which `model` is needed, and `progress`.

    Returns:
        The summary of `lc-ray labels suggest --json`, with the `suggestions`.

    Raises:
        InputError: The model or its endpoint can't be used, or a setting is not valid.

    Examples:
        >>> lc_ray.suggest_labels("runs/bert", model="HuggingFaceTB/SmolLM2-360M-Instruct")  # doctest: +SKIP
    """
    return run_command("labels suggest", run, **settings)

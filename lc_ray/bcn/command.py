"""The `bcn` commands."""

from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.bcn.settings import BuildSettings, ExportSettings, NeuronSettings, TrainSettings
from lc_ray.commands import CORPUS_HELP, Command, Group, RunArgument, Summary, optional, required
from lc_ray.settings import checked
from lc_ray.terminal import percent

Built = Annotated[str | None, typer.Argument(metavar="DIR", help="The folder that `bcn build` made.")]


def _output(text: str) -> Any:
    return typer.Option("--output", "-o", metavar="DIR", help=text)


def train(run: RunArgument = None, **given: Any) -> Summary:
    """Train a classifier from a layer's vectors to its concepts. Run it again to resume, or for another threshold."""
    checked(given, TrainSettings)
    from lc_ray.bcn.classifier.stages import train_classifier

    return train_classifier(required(run, "the run folder"), **given)


def build(
    run: RunArgument = None,
    corpus: Annotated[list[str] | None, typer.Argument(metavar="CORPUS", help=CORPUS_HELP)] = None,
    output: Annotated[str | None, _output("A new folder, or one to add to.")] = None,
    **given: Any,
) -> Summary:
    """Label a large corpus with the run's concepts. Run it again to resume, or to add files."""
    run, output = required(run, "the run folder"), required(output, "a folder with -o DIR")
    checked(given, BuildSettings)
    from lc_ray.bcn.building.stages import build_bcn
    from lc_ray.stages.sources import Files

    return build_bcn(run, corpus and Files([corpus] if isinstance(corpus, str) else corpus), output, **given)


def export(
    bcn: Built = None, output: Annotated[str | None, _output("Default: DIR/export.")] = None, **given: Any
) -> Summary:
    """Join the instances with the run's labels, and write a data set with its card."""
    arguments = (
        required(bcn, "the folder that `bcn build` made"),
        optional(output, "a folder with -o DIR"),
        checked(given, ExportSettings),
    )
    from lc_ray.bcn.exporting.stages import export_bcn

    return export_bcn(*arguments)


def neurons(
    bcn: Built = None, output: Annotated[str | None, _output("Default: a folder in DIR/neurons.")] = None, **given: Any
) -> Summary:
    """Rank the neurons that carry a label, a concept or a tag, and find the fewest that suffice."""
    arguments = (
        required(bcn, "the folder that `bcn build` made"),
        optional(output, "a folder with -o DIR"),
        checked(given, NeuronSettings),
    )
    from lc_ray.bcn.neurons.stages import find_neurons

    return find_neurons(*arguments)


def _show_training(summary: Summary) -> None:
    terminal.say(f"Layer {summary['layer']}, {summary['k']:,} concepts. The threshold is {summary['threshold']:g}.")
    columns = {
        "accuracy": "Accuracy",
        "nearest_centroid": "Nearest centroid",
        "kept": "Kept",
        "precision": "Precision",
        "calibration_error": "Calibration error",
    }
    rows = (
        [name, f"{summary[group]['occurrences']:,}", *(percent(summary[group][key]) for key in columns)]
        for group, name in (("held_out", "Held out"), ("unseen", "Unseen words"))
    )
    terminal.show_table(["", "Tested", *columns.values()], rows)
    _show_ending(summary)


def show_build(summary: Summary) -> None:
    terminal.say(
        f"{summary['folder']}: {summary['instances']:,} instances of layer {summary['layer']} at "
        f"{summary['threshold']:g} or more, of {summary['classified']:,} words classified in "
        f"{summary['sentences']:,} sentences from {summary['files']:,} file(s)."
    )
    rows = (
        [row["frequency"], f"{row['classified']:,}", f"{row['kept']:,}", percent(row["kept"] / row["classified"])]
        for row in summary["yield"]
        if row["classified"]
    )
    terminal.show_table(["Count in the run", "Classified", "Kept", "Yield"], rows)
    terminal.show_notes(summary)


def _show_export(summary: Summary) -> None:
    splits = ", ".join(f"{count:,} {name}" for name, count in summary["splits"].items())
    sources = ", ".join(f"{count:,} {name}" for name, count in summary["concepts_by_source"].items())
    terminal.say(f"{summary['instances']:,} instances ({splits}) of {summary['concepts']:,} concepts ({sources}).")
    terminal.show_notes(summary)
    terminal.say(f"In {summary['folder']}; README.md there is the data card.")


def _show_neurons(summary: Summary) -> None:
    fewest = summary["fewest"]
    terminal.say(
        f"{summary['target']}: {summary['instances']:,} instances of {summary['types']:,} words, and as many others."
    )
    rows = [
        [f"All {summary['neurons']:,}", percent(summary["accuracy"]), percent(summary["control"])],
        [f"The best {fewest:,}", percent(summary["fewest_accuracy"]), percent(summary["fewest_control"])],
        [f"{fewest:,} at random", percent(summary["random_accuracy"]), ""],
    ]
    terminal.show_table(["Neurons", "Test accuracy", "Control task"], rows)
    terminal.say(
        "The best, as layer:neuron: " + " ".join("{layer}:{neuron}".format(**n) for n in summary["chosen"][:20])
    )
    _show_ending(summary)


def _show_ending(summary: Summary) -> None:
    terminal.show_notes(summary)
    names = [path.rpartition("/") for path in summary["files"]]
    terminal.say(f"In {names[0][0]}: {', '.join(name for *_, name in names)}")


COMMANDS = [
    Group(
        "bcn",
        "Grow a run's concepts into a data set over a large corpus.",
        [
            Command("train", train, _show_training, "lc-ray bcn train runs/bert --precision 0.99", TrainSettings),
            Command("build", build, show_build, "lc-ray bcn build runs/bert 'crawl/*.txt.gz' -o bcn", BuildSettings),
            Command(
                "export",
                export,
                _show_export,
                "lc-ray bcn export bcn --label SEM:origin:europe -o europe",
                ExportSettings,
            ),
            Command(
                "neurons", neurons, _show_neurons, "lc-ray bcn neurons bcn --label SEM:origin:europe", NeuronSettings
            ),
        ],
    ),
]

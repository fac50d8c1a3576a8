"""The `bcn` commands."""

from typing import Annotated, Any

import typer

from lc_ray import terminal
from lc_ray.bcn.differing.command import DIFF
from lc_ray.bcn.packs import printing
from lc_ray.bcn.searching.command import SEARCH
from lc_ray.bcn.settings import BuildSettings, ExportSettings, NeuronSettings, PackSettings, ShowSettings, TrainSettings
from lc_ray.commands import CORPUS_HELP, Command, DryRun, Group, RunArgument, Summary, optional, required, switched_on
from lc_ray.settings import checked
from lc_ray.stages.printing_estimates import show_estimate
from lc_ray.terminal import percent

BcnArgument = Annotated[str | None, typer.Argument(metavar="DIR", help="The folder that `bcn build` made.")]
_PACK_HELP = "A concept pack: its file, its URL, or bert-news, which comes with lc-ray."


def _output(text: str) -> Any:
    """Declare the flag -o, with `text` as its help."""
    return typer.Option("--output", "-o", metavar="DIR", help=text)


def train(run: RunArgument = None, **given: Any) -> Summary:
    """Train a classifier from a layer's vectors to its concepts. Run it again to resume, or for another threshold."""
    from lc_ray.bcn.classifier.stages import train_classifier

    return train_classifier(required(run, "the run folder"), **given)


def pack(
    run: RunArgument = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="The pack to write.")] = None,
    **given: Any,
) -> Summary:
    """Write a run's classifier, labels and commonest words as one small file, which works without the run."""
    run = required(run, "the run folder")
    output = required(output, "a file with -o FILE")
    from lc_ray.bcn.packs.making import pack_concepts

    return pack_concepts(run, output, **given)


def show(
    pack: Annotated[str | None, typer.Argument(metavar="PACK", help=_PACK_HELP)] = None,
    text: Annotated[str | None, typer.Argument(metavar="TEXT", help="A sentence, in quotes.")] = None,
    **given: Any,
) -> Summary:
    """Show the concept and the labels of each word of a sentence. Without a sentence, show the pack's card."""
    place = required(pack, "a concept pack, such as bert-news")
    settings = checked(given, ShowSettings)
    from lc_ray.bcn.packs.pack import describe_text, open_pack

    if text is None:
        return open_pack(place).card
    return describe_text(open_pack(place), required(text, "a sentence"), **settings.model_dump())


def build(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN|PACK", help="A run folder, or a concept pack such as bert-news.")
    ] = None,
    corpus: Annotated[list[str] | None, typer.Argument(metavar="CORPUS", help=CORPUS_HELP)] = None,
    output: Annotated[str | None, _output("A new folder, or one to add to.")] = None,
    dry_run: DryRun = None,
    **given: Any,
) -> Summary:
    """Label a large corpus with the concepts of a run or a pack. Run it again to resume, or to add files."""
    run = required(run, "the run folder, or a pack")
    dry_run = switched_on(dry_run, "--dry-run")
    folder = "" if dry_run else required(output, "a folder with -o DIR")
    from lc_ray.bcn.building.estimate import estimate_bcn
    from lc_ray.bcn.building.stages import build_bcn
    from lc_ray.stages.sources import Files

    files = Files([corpus] if isinstance(corpus, str) else corpus or [])
    if dry_run:
        return estimate_bcn(run, files, **given)
    return build_bcn(run, files or None, folder, **given)


def export(
    bcn: BcnArgument = None, output: Annotated[str | None, _output("Default: DIR/export.")] = None, **given: Any
) -> Summary:
    """Join the instances with the run's labels, and write a data set with its card."""
    bcn = required(bcn, "the folder that `bcn build` made")
    output = optional(output, "a folder with -o DIR")
    from lc_ray.bcn.exporting.stages import export_bcn

    return export_bcn(bcn, output, **given)


def neurons(
    bcn: BcnArgument = None,
    output: Annotated[str | None, _output("Default: a folder in DIR/neurons.")] = None,
    **given: Any,
) -> Summary:
    """Rank the neurons that carry a label, a concept or a tag, and find the fewest that suffice."""
    bcn = required(bcn, "the folder that `bcn build` made")
    output = optional(output, "a folder with -o DIR")
    from lc_ray.bcn.neurons.stages import find_neurons

    return find_neurons(bcn, output, **given)


def _show_training(summary: Summary) -> None:
    for number, of_layer in enumerate(summary.get("layers", [summary])):
        if number:
            terminal.say()
        _show_classifier(of_layer)


def _show_classifier(summary: Summary) -> None:
    terminal.say(f"Layer {summary['layer']}, {summary['k']:,} concepts. The threshold is {summary['threshold']:g}.")
    columns = {
        "accuracy": "Accuracy",
        "nearest_centroid": "Nearest centroid",
        "kept": "Kept",
        "precision": "Precision",
        "recall": "Recall",
        "calibration_error": "Calib. error",
    }
    rows = []
    for group, title in (("held_out", "Held out"), ("unseen", "Unseen")):
        figures = summary[group]
        shares = [percent(figures[name]) for name in columns]
        rows.append([title, f"{figures['occurrences']:,}", *shares])
    terminal.show_table(["", "Tested", *columns.values()], rows)
    _show_ending(summary)


def show_build(summary: Summary) -> None:
    """Print the size of a BCN, and what share of rare and of frequent words it kept."""
    if summary.get("dry_run"):
        show_estimate(summary)
        return
    layers = summary["layers"]
    kept = (
        f"layer {summary['layer']} at {summary['threshold']:g} or more" if len(layers) == 1 else f"{len(layers)} layers"
    )
    terminal.say(
        f"{summary['folder']}: {summary['instances']:,} instances of {kept}, of {summary['classified']:,} words "
        f"classified in {summary['sentences']:,} sentences from {summary['files']:,} file(s)."
    )
    if len(layers) > 1:
        by_layer = [[str(layer["layer"]), f"{layer['threshold']:g}", f"{layer['instances']:,}"] for layer in layers]
        terminal.show_table(["Layer", "Threshold", "Instances"], by_layer)
        terminal.say(f"In layer {summary['layer']}:")
    rows = []
    for band in summary["yield"]:
        classified = band["classified"]
        if classified:
            rows.append([band["frequency"], f"{classified:,}", f"{band['kept']:,}", percent(band["kept"] / classified)])
    if summary["yield"]:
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
    best = [f"{neuron['layer']}:{neuron['neuron']}" for neuron in summary["chosen"][:20]]
    terminal.say(f"The best, as layer:neuron: {' '.join(best)}")
    _show_ending(summary)


def _show_ending(summary: Summary) -> None:
    """Print a summary's notes, and the names of its files, which are all in one folder."""
    terminal.show_notes(summary)
    folder = summary["files"][0].rpartition("/")[0]
    names = [path.rpartition("/")[2] for path in summary["files"]]
    terminal.say(f"In {folder}: {', '.join(names)}")


COMMANDS = [
    Group(
        "bcn",
        "Grow a run's concepts into a data set over a large corpus.",
        [
            Command("train", train, _show_training, "lc-ray bcn train runs/bert --precision 0.99", TrainSettings),
            Command("pack", pack, printing.show_made, "lc-ray bcn pack runs/bert -o mine.lcpack", PackSettings),
            Command(
                "show",
                show,
                printing.show_words,
                'lc-ray bcn show bert-news "Otters swam past Aberdeen."',
                ShowSettings,
            ),
            Command("build", build, show_build, "lc-ray bcn build runs/bert 'crawl/*.txt.gz' -o bcn", BuildSettings),
            Command(
                "export",
                export,
                _show_export,
                "lc-ray bcn export bcn --label SEM:origin:europe -o europe",
                ExportSettings,
            ),
            SEARCH,
            DIFF,
            Command(
                "neurons", neurons, _show_neurons, "lc-ray bcn neurons bcn --label SEM:origin:europe", NeuronSettings
            ),
        ],
    ),
]

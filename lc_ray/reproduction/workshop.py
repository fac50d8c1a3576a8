"""What the parts of a reproduction share: their folder, the taggers, and the runs.

Everything is made by lc-ray's own commands, each in a folder of its own. So it resumes as they do.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lc_ray.corpus.labelled import Labelled, read_labelled
from lc_ray.discovery.discover import discover
from lc_ray.progress import Reporter
from lc_ray.reproduction.settings import SIZES, ReproduceSettings, Size
from lc_ray.run.figures import layer_figures
from lc_ray.run.reading import Run
from lc_ray.run.records import digest
from lc_ray.run.stored import open_finished
from lc_ray.settings import OnEngine
from lc_ray.store.folder import Folder
from lc_ray.store.outputs import Outputs
from lc_ray.tagger.stages import train_tagger

# Each tagger's data, as the setting that names the file and the number of the column.
TAGGER_DATA = {"sem": ("pmb", "4"), "ccg": ("pmb", "5"), "chunk": ("conll2000", "3")}


@dataclass(frozen=True)
class Workshop:
    """One reproduction's folder, news and settings."""

    outputs: Outputs
    news: str | None
    settings: ReproduceSettings
    reporter: Reporter

    @property
    def folder(self) -> Folder:
        """The folder of the page, which has the commands' folders under `work`."""
        return self.outputs.folder

    @property
    def size(self) -> Size:
        """How much text each part takes."""
        return SIZES[self.settings.size]

    @property
    def engine(self) -> dict[str, Any]:
        """The settings that every command gets, which say where it runs."""
        return self.settings.model_dump(include=set(OnEngine.model_fields))

    @cached_property
    def tagsets(self) -> list[str]:
        """The --tagset flags of the paper's tag sets that aren't built in, as far as there is data for them."""
        lexicon = [f"liwc={self.settings.liwc}"] if self.settings.liwc else []
        return [f"{name}={tagger}" for name, tagger in self.taggers(self.settings.model).items()] + lexicon

    def place(self, name: str, *inputs: Any) -> str:
        """Name a folder for a command. A command that refuses other inputs on a rerun gets one for each `inputs`."""
        return self.folder.shown(f"work/{name}-{digest(*inputs)[:8]}" if inputs else f"work/{name}")

    def write(self, files: dict[str, bytes]) -> None:
        """Put files into the folder at once, given as their contents by path."""
        self.outputs.put(files)
        self.outputs.publish(is_last=False)

    def taggers(self, model: str, fine_tune: bool = False) -> dict[str, str]:
        """Train a tagger on `model` for each tag set that has data, and return their folders."""
        folders = {}
        for name, (setting, column) in TAGGER_DATA.items():
            url = getattr(self.settings, setting)
            if url:
                # The Meaning Bank's sentences are so short that every size takes them all.
                limit = None if setting == "pmb" else self.size.tagger_sentences
                data = first_sentences(read_labelled(url, column), limit)
                folders[name] = self._train(name, data, model, fine_tune)
        return folders

    def _train(self, name: str, data: Labelled, model: str, fine_tune: bool) -> str:
        kind = "fine-tuned-tagger" if fine_tune else "tagger"
        output = self.place(f"{kind}-{name}", model, self.size.tagger_epochs, data.words, data.tags)
        lines = []
        for words, tags in zip(data.words, data.tags, strict=True):
            lines += [*(f"{word}\t{tag}" for word, tag in zip(words, tags, strict=True)), ""]
        self.write({f"work/{name}.conll": "\n".join(lines).encode()})
        self.reporter.say(f"The tagger for {name} on {model}")
        file = self.place(f"{name}.conll")
        train_tagger(file, output, model=model, fine_tune=fine_tune, epochs=self.size.tagger_epochs, **self.engine)
        return output

    def run(self, name: str, corpus: str | None = None, **changes: Any) -> Run:
        """Make or resume a run by the first paper's recipe, on the news unless `corpus` is given."""
        recipe: dict[str, Any] = {
            "preset": "dalvi2022",
            # The paper gave every model its words one by one, and clustered the vectors as they came.
            "encode": "words",
            "normalize": "none",
            "model": self.settings.model,
            "sample": self.settings.sentences or self.size.sentences,
            "k": self.settings.k or self.size.k,
            "pretokenized": self.settings.pretokenized,
            "dtype": self.settings.dtype,
            "tagset": ["default", *self.tagsets],
            "rules": "lc-ray",
        }
        settings: dict[str, Any] = recipe | self.engine | changes
        if "layers" not in settings:
            settings["layers"] = [self.last_layer]
        self.reporter.say(f"The run {name}")
        return discover(corpus or self.news, self.place(name), **settings)

    @cached_property
    def last_layer(self) -> int:
        """The highest layer of the first paper's model."""
        from lc_ray.encode.model import find

        return find(self.settings.model).depth


def first_sentences(data: Labelled, limit: int | None) -> Labelled:
    """Keep the first `limit` sentences, or all for None."""
    return data.take(range(len(data))[:limit])


def aligned_counts(run: Run, layer: int, figure: str = "aligned") -> dict[str, float]:
    """Count a layer's aligned concepts for each tag set, or with the `figure` "chance" those that chance gives."""
    figures = layer_figures(open_finished(run.path), layer)
    return {name: of_tagset[figure] for name, of_tagset in figures["tagsets"].items()}

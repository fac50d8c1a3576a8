"""The settings of `lc-ray reproduce`, and its two sizes."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from lc_ray.settings import OnEngine, borrowed
from lc_ray.settings.fields import Count, Dtype, PathText, listed, setting, word_for_none

PartName = Literal["table1", "layers", "bcn", "pack", "pov"]


@dataclass(frozen=True)
class Size:
    """How much text each part takes. None stands for all that there is."""

    sentences: int  # For Table 1 and the classifier.
    k: int
    layer_sentences: int
    layer_k: int
    tagger_sentences: int | None
    tagger_epochs: int | None  # Here None is the taggers' default.
    new_sentences: int | None  # For the BCN, and from each data set that the pack is checked on.
    tweets: int | None
    fine_tunes: bool = False  # Whether --causes also tries fine-tuned taggers, which are slow without a GPU.


SIZES = {
    # At both sizes a concept has about 200 occurrences in Table 1, as in the paper.
    "quick": Size(2000, 60, 1000, 200, 2000, 4, 1000, 2000),
    "full": Size(250_000, 1000, 250_000, 1000, None, None, None, None, fine_tunes=True),
}


def _data(text: str) -> Any:
    return setting(None, "FILE", text)


class ReproduceSettings(OnEngine):
    """The settings of `lc-ray reproduce`. The commands that it runs key their own results."""

    size: Literal["quick", "full"] = setting(
        "quick", None, "quick shows the trends on a few thousand sentences; full has the papers' sizes and needs a GPU."
    )
    parts: Annotated[list[PartName], BeforeValidator(listed)] = setting(
        ["table1", "layers", "bcn", "pack", "pov"], "P,P", "Which of the parts to make."
    )
    samples: Count = setting(3, "N", "How many samples of the news Table 1 is averaged over.")
    sentences: Count | None = setting(None, "N", "The sentences in each sample for Table 1, in place of the size's.")
    k: Count | None = setting(None, "N", "The concepts of each sample for Table 1, in place of the size's.")
    causes: bool = setting(True, None, "Test why Table 1 differs: with other taggers, pooling and news.")
    pretokenized: bool = setting(False, None, "NEWS is already split at spaces.")
    other_news: PathText | None = _data("Raw news from another source, for the BCN and to test the corpus's effect.")
    pmb: PathText | None = _data("The Parallel Meaning Bank as CoNLL, with SEM in column 4 and CCG in column 5.")
    conll2000: PathText | None = _data("CoNLL-2000, with parts of speech in column 2 and chunks in column 3.")
    liwc: PathText | None = _data("LIWC's dictionary, or another lexicon in its place.")
    treebank: PathText | None = _data("English CoNLL-U, to check the pack's labels for parts of speech.")
    entities: PathText | None = _data("Words with entity tags such as B-person or B-LOC, to check the pack's names.")
    semcor: PathText | None = _data("SemCor, such as NLTK's semcor.zip, for the second paper.")
    tweets: PathText | None = _data("Posts, one a line, for the second paper.")
    model: PathText = setting("google-bert/bert-base-cased", "NAME|DIR", "The first paper's model.")
    second_model: Annotated[PathText | None, word_for_none("none")] = setting(
        "FacebookAI/roberta-base", "NAME|DIR|none", "For the first paper's appendix, and for independent taggers."
    )
    pov_model: PathText = setting("google-bert/bert-base-uncased", "NAME|DIR", "The second paper's model.")
    pack: PathText = setting("bert-news", "PACK", "The concept pack whose labels are checked.")
    dtype: Dtype = borrowed("dtype")

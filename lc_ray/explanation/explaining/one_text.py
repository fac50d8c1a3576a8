"""The explanation of one text, as Python and a notebook see it."""

from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa

from lc_ray.encode.spec import NOTES
from lc_ray.errors import InputError
from lc_ray.explanation.explaining.attribution import NOT_CONVERGED
from lc_ray.explanation.explaining.describing import SAMPLED_OCCURRENCES, describe_concepts
from lc_ray.explanation.explaining.explainer import Explainer, Record
from lc_ray.explanation.subject import Subject
from lc_ray.explanation.wording import class_shares, concept_title, doubt, faithfulness, headline, in_context
from lc_ray.web.templating import fill

# A fall of less than this share of the output shows nothing.
_LEAST_FALL = 0.01


@dataclass(frozen=True)
class Explanation:
    """Why a model gave one text its prediction. A notebook shows it as the text with its words coloured.

    Attributes:
        text: The text. Of a pair, it has both with a space between.
        second_starts: In a pair, the position of the second text's first word.
        layer: The layer of the concepts.
        prediction: The predicted class, or the piece that a language model would write. For a multi-label model it
            is each class that is likelier than not, with `|||` between, and may be empty.
        probability: The likeliest class's probability. For a head with one output, that score.
        probabilities: The ten likeliest classes, with their probabilities.
        explained: The class whose log-odds the attributions add up to: the likeliest, unless `target` was given.
        position: The word at which the output is read, for a token classifier or a blank.
        words: A dictionary for each word: `word`, `position`, `attribution`, `concept`, the classifier's
            `confidence` in that, whether that `is_doubtful` by the classifier's threshold, and the concept's `name`
            and `label`. A word that the run would not study has none.
        phrases: The same for each phrase that a run of phrases finds, with its `length`.
        top: The words and phrases with the highest positive attributions, the highest first.
        concepts: A dictionary for each concept of those: `concept`, `name`, `label`, `label_source`, `size`, `words`,
            `tags`, `examples`, and `class_shares` over as many occurrences as `counted` says.
        change: The log-odds of the text less those of a blank text, which the attributions should sum to.
        steps: How many steps the integrated gradients took.
        faithfulness: How far the probability falls when the `top` words are `removed`, and when `random` ones are.
            Its `verdict` is `passed`, `failed`, or `unclear` if neither fall is worth the name. It is None for a text
            that is too short for that.
        notes: Warnings, and counts of whatever was sampled or left out.
    """

    text: str
    layer: int
    prediction: str
    probability: float
    probabilities: dict[str, float] = field(repr=False)
    explained: str = field(repr=False)
    position: int | None = field(repr=False)
    words: list[dict[str, Any]] = field(repr=False)
    phrases: list[dict[str, Any]] = field(repr=False)
    top: list[dict[str, Any]] = field(repr=False)
    concepts: list[dict[str, Any]] = field(repr=False)
    second_starts: int | None = field(repr=False)
    change: float = field(repr=False)
    steps: int = field(repr=False)
    faithfulness: dict[str, Any] | None
    notes: list[str]

    def _repr_html_(self) -> str:
        return fill(
            "explanation.html",
            explanation=self,
            headline=headline(asdict(self)),
            check=faithfulness(asdict(self)),
            largest=max(abs(word["attribution"]) for word in self.words) or 1,
            described={concept["concept"]: concept for concept in self.concepts},
            concept_title=concept_title,
            doubt=doubt,
            class_shares=class_shares,
            in_context=in_context,
        )


def explain_text(
    subject: Subject, explainer: Explainer, layer: int, text: str, split: pa.Table, top: int
) -> Explanation:
    """Explain a text, which `split` has as a table's one row, and describe the concepts of its `top` words."""
    record = explainer.explain(split)
    if record is None:
        raise InputError("The tokenizer erases every word of the text. Give another.")
    titles = subject.titles(layer)
    threshold = explainer.question.assigner.threshold
    for unit in record["words"] + record["phrases"]:
        title = {} if unit["concept"] is None else titles[unit["concept"]]
        is_doubtful = unit["concept"] is not None and threshold is not None and unit["confidence"] < threshold
        unit.update(name=title.get("name"), label=title.get("label"), is_doubtful=is_doubtful)
    if record["faithfulness"]:
        record["faithfulness"]["verdict"] = _verdict(record["faithfulness"], record["probability"])
    top_units = drivers(record, top)
    numbers = list(dict.fromkeys(unit["concept"] for unit in top_units if unit["concept"] is not None))
    concepts = describe_concepts(subject, explainer.model, layer, numbers)

    notes = [NOTES[name] for name in explainer.model.counts]
    if record["cut_short"]:
        part = "end" if explainer.model.tokenizer.truncation_side == "left" else "beginning"
        notes.append(
            f"The text is longer than the {explainer.model.reader.max_length:,} pieces that the model reads. Only its "
            f"{part} was read, and the other words count for nothing."
        )
    if record["is_rough"]:
        total = sum(word["attribution"] for word in record["words"])
        notes.append(f"The attributions sum to {total:.2f}, and should to {record['change']:.2f}. {NOT_CONVERGED}")
    if any(0 < concept["counted"] < concept["size"] for concept in concepts):
        notes.append(
            f"Class shares are of {SAMPLED_OCCURRENCES} occurrences a concept. For all of them, give the run the "
            "tag set `prediction`."
        )
    kept = {
        name: value for name, value in record.items() if name not in ("answer", "is_wrong", "cut_short", "is_rough")
    }
    return Explanation(text, layer, **kept, top=top_units, concepts=concepts, notes=notes)


def _verdict(falls: Record, probability: float) -> str:
    """Judge an explanation by how far the output falls without its top words, and without random ones."""
    least = _LEAST_FALL * abs(probability)
    if max(abs(falls["top"]), abs(falls["random"])) < least:
        return "unclear"
    return "passed" if falls["top"] >= least and falls["top"] > falls["random"] else "failed"


def drivers(record: Record, count: int) -> list[Record]:
    """List a text's words and phrases with the highest positive attributions, at most `count` of them."""
    supporting = [unit for unit in record["words"] + record["phrases"] if unit["attribution"] > 0]
    return sorted(supporting, key=lambda unit: -unit["attribution"])[:count]

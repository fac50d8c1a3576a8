"""The blank in a text that a masked language model fills."""

import re

from lc_ray.errors import InputError

# Models spell their mask token in one of the first two ways.
BLANK = re.compile(r"\[MASK\]|<mask>|(?<!_)_{3,20}(?!_)", re.IGNORECASE)


def with_one_blank(text: str, replacement: str, model_name: str) -> str:
    """Put `replacement` in the place of a text's blank. Raises InputError unless it has exactly one."""
    replaced, count = BLANK.subn(lambda _: replacement, text)
    if count == 0:
        raise InputError(
            f"{model_name} has no head that classifies. It fills a blank, and {text!r:.80} has none. Put [MASK] or "
            "___ in the place of a word, or make the run with a fine-tuned --model."
        )
    if count > 1:
        raise InputError(f"{text!r:.80} has {count} blanks. Keep one.")
    return replaced

"""Users' text in a figure: cut to fit, in a font that has its characters, or else spelled out."""

import math
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from os.path import commonprefix
from pathlib import Path
from typing import Any

import regex
from matplotlib import font_manager, get_data_path, rcParams
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, FontProperties, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

SMALL_FONT = 7  # points
_OWN_FONT = "DejaVu Sans"
# This is a character as a reader counts it. A mark after a space is a word of its own, and no part of that space.
_CHARACTER = regex.compile(r" |\X")
# These characters have no shape, or none that fonts agree on. XML forbids some of them.
_SHAPELESS = regex.compile(r"[\p{Cc}\p{Cs}\p{Co}\p{Cn}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]")
# After another character, these only choose its form: joiners, variation selectors and the tags of a flag.
_MODIFIERS = regex.compile(r"(?<=.)[\u200c\u200d\p{Variation_Selector}\U000e0020-\U000e007f]")
_PILED_MARKS = regex.compile(r"\p{M}{5}")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_BETWEEN_CODES = regex.compile(r"(?<=⟦U\+[0-9A-F ]+)⟧⟦U\+")
_WORD = regex.compile(r"(?:\u2068[^\u2069]*\u2069|[^ ])+")
_ISOLATE = "\u2068{}\u2069"
_MOST_CHARACTERS = 200
# This font of Matplotlib's has a box for every character. It only keeps room for what a viewer will draw.
_BOXES = "Last Resort High-Efficiency"
# These fonts give only boxes, blanks or coloured pictures, none of which Matplotlib can use.
_USELESS_FONTS = regex.compile(r"^\.|last ?resort|blank|colou?r|notdef", regex.IGNORECASE)
_NO_FONT = (
    "No font on this machine has some characters of a figure, so it gives their names or codes. An SVG that lc-ray "
    "writes keeps them. For other formats, install a font such as Debian's fonts-noto-cjk, fonts-noto-core or "
    "fonts-symbola, or copy one into ~/.fonts, and draw the figure again."
)


@dataclass
class Lettering:
    """What the names in one figure need."""

    is_for_viewer: bool = False  # whether the text stays text, for another machine's fonts
    families: list[str] = field(default_factory=list)  # the fonts needed beside the usual one
    outlined: set[str] = field(default_factory=set)  # the code points that need those fonts, or shaping
    # These two hold the names or codes that stand for characters.
    without_font: set[str] = field(default_factory=set)
    shapeless: set[str] = field(default_factory=set)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Gather here what the names need that are spelled within the block. Warn at its end if a font is lacking."""
        earlier = _LETTERING.set(self)
        try:
            yield
        finally:
            _LETTERING.reset(earlier)
        if self.without_font:
            warnings.warn(_NO_FONT, stacklevel=1)

    def forget_unused(self, figure: Figure, notes: list[str]) -> None:
        """Leave out of the counts the characters of names that were spelled, but found no place in the figure."""
        if self.without_font or self.shapeless:
            text = " ".join([*notes, *(text.get_text() for text in figure.findobj(Text))])
            for spellings in (self.without_font, self.shapeless):
                spellings -= {spelling for spelling in spellings if spelling[1:-1].removeprefix("U+") not in text}

    def notes(self) -> list[str]:
        """Say how many characters are spelled out, and why."""
        reasons = {"with no font": self.without_font, "with no shape": self.shapeless}
        counts = [f"{len(characters):,} {reason}" for reason, characters in reasons.items() if characters]
        return [f"Characters given by name or code, in ⟦ ⟧: {' and '.join(counts)}."] if counts else []


_LETTERING: ContextVar[Lettering] = ContextVar("lettering")


def current_lettering() -> Lettering:
    """Return the lettering of the figure that is being drawn."""
    return _LETTERING.get(Lettering())


def legible(name: str, inches: float, size: float = SMALL_FONT, keep_end: bool = False) -> str:
    """Spell a user's name so that any figure can show it.

    A character with no shape or no font is spelled out, as in ⟦fire⟧ or ⟦U+0007⟧. Right-to-left text is kept from
    reordering what stands beside it.

    Args:
        name: A word, or the name of a concept, tag, list or run.
        inches: The most room that it may take. A longer name is cut, with an ellipsis.
        size: The size of its font, in points.
        keep_end: Whether to cut the middle and not the end, as suits a path.
    """
    characters = _CHARACTER.findall(name)

    def kept(count: int) -> list[str]:
        if count == len(characters):
            return characters
        at_end = count // 2 if keep_end else 0
        return [*characters[: count - at_end], "…", *characters[len(characters) - at_end :]]

    count = min(len(characters), _MOST_CHARACTERS)
    while count > 1:
        trial = Lettering(current_lettering().is_for_viewer)
        width = text_width(_spelled(kept(count), trial), size, trial)
        if width <= inches:
            break
        count = max(min(count - 1, math.ceil(1.1 * count * inches / width)), 1)
    if count < len(characters) and not keep_end and " " in characters[count // 2 : count]:
        # Half a word could pass for another word.
        count -= characters[:count][::-1].index(" ")
    return _spelled(kept(count), current_lettering())


def legible_names(names: Iterable[str], inches: float, size: float = SMALL_FONT) -> dict[str, str]:
    """Spell names as `legible` does, by name, and cut long ones so that what sets them apart is kept."""
    labels = {name: legible(name, inches, size, keep_end=True) for name in names}
    for label in set(labels.values()):
        alike = [name for name in labels if labels[name] == label]
        if len(alike) > 1:
            shared = len(commonprefix(alike))  # noqa: RUF071 (names are compared, not paths)
            differing = legible_names([name[shared:] for name in alike], inches - 0.1, size) if shared else {}
            for name in alike:
                labels[name] = "…" + differing[name[shared:]] if shared else legible(name, inches, size)
    return labels


def set_fonts(artist: Any) -> None:
    """Give all the text in a figure, or in a part of one, the fonts that its names need."""
    lettering = current_lettering()
    if not lettering.outlined:
        return
    for text in artist.findobj(Text):
        if lettering.outlined.intersection(text.get_text()):
            text.set_fontfamily([*rcParams["font.family"], *lettering.families])
            if not lettering.is_for_viewer:
                # As text in a PDF, joiners shift their neighbours, and OpenType fonts are embedded as the wrong kind.
                text.set_path_effects([Normal()])


def text_width(text: str, size: float, lettering: Lettering | None = None) -> float:
    """Measure a line of text, in inches."""
    font = FontProperties(family=[*rcParams["font.family"], *(lettering or current_lettering()).families], size=size)
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]) / 72


def _spelled(characters: list[str], lettering: Lettering) -> str:
    """Join some characters as a reader counts them, and record in `lettering` what they need."""
    text = ""
    for character in characters:
        visible = _MODIFIERS.sub("", character)
        families = [] if _SHAPELESS.search(visible) else [_family_with(part) for part in visible]
        if not families or _PILED_MARKS.search(visible):
            lettering.shapeless.add(_codes(character))
            text += _codes(character)
        elif None in families and not lettering.is_for_viewer:
            lettering.without_font.add(_description(visible))
            text += _description(visible)
        else:
            needed = {_BOXES if family is None else family for family in families} - {""}
            # The font of boxes has every character, so it must come last.
            lettering.families = sorted({*lettering.families, *needed}, key=_preference)
            if needed or visible != character:
                lettering.outlined.update(part for part in character if not part.isascii())
            text += character
    text = _BETWEEN_CODES.sub(" ", text)
    if _RIGHT_TO_LEFT.search(text):
        text = _ISOLATE.format(text)
        lettering.outlined.add(text[0])
    return text


def _description(character: str) -> str:
    """Name an emoji or another symbol, and give the codes of anything else."""
    names = [unicodedata.name(part, "") for part in character]
    if all(name.startswith("REGIONAL INDICATOR") for name in names):
        return f"⟦flag {''.join(name[-1] for name in names)}⟧"
    if all(names) and unicodedata.category(character[0]) == "So":
        return f"⟦{' + '.join(names).lower().replace('emoji modifier fitzpatrick', 'skin')}⟧"
    return _codes(character)


def _codes(character: str) -> str:
    """Give a character's code points, or the first few of a pile of marks."""
    codes = " ".join(f"{ord(part):04X}" for part in character[:4])
    return f"⟦U+{codes}{'…' if len(character) > 4 else ''}⟧"


def _family_with(character: str) -> str | None:
    """Name a font that has a character: "" for the usual font, and None if no font has it."""
    usual = font_manager.findfont(FontProperties())
    if ord(character) in _characters_of(usual, usual.face_index):
        return ""
    having = (font.name for font in _other_fonts() if ord(character) in _characters_of(font.fname, font.index))
    return next(having, None)


@cache
def _characters_of(file: str, face: int) -> frozenset[int]:
    try:
        return frozenset(FT2Font(str(file), face_index=face).get_charmap())
    except (OSError, RuntimeError):  # Matplotlib's list may name a font that has since been removed.
        return frozenset()


@cache
def _other_fonts() -> list[FontEntry]:
    """List a regular face of each usable font on this machine, the most suitable first."""
    # Matplotlib keeps its list of fonts on disk, and never notices one that was installed later.
    for file in set(font_manager.findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        try:
            fontManager.addfont(file)
        except (OSError, RuntimeError, ValueError):  # a damaged font, or one of bitmaps
            continue
    regular: dict[str, FontEntry] = {}
    for font in sorted(fontManager.ttflist, key=_distance_from_regular):
        # Most of Matplotlib's own fonts are for formulas, and have other shapes at a character's code.
        is_for_formulas = Path(font.fname).is_relative_to(get_data_path()) and font.name != _OWN_FONT
        if font.style == "normal" and not is_for_formulas and not _USELESS_FONTS.search(font.name):
            regular.setdefault(font.name, font)
    return [regular[name] for name in sorted(regular, key=_preference)]


def _distance_from_regular(font: FontEntry) -> tuple[int, bool]:
    weight = font.weight if isinstance(font.weight, int) else font_manager.weight_dict.get(font.weight, 400)
    return abs(weight - 400), font.stretch != "normal"


def _preference(family: str) -> tuple[bool, bool, bool, bool, str]:
    """Rank a font: those that look most like the usual one come first."""
    is_unlike = "Mono" in family or "Serif" in family
    return family == _BOXES, is_unlike, "Sans" not in family, not family.endswith("CJK SC"), family


def usual_families() -> list[str]:
    """List the fonts that the user has set for Matplotlib, and then its own, which has the figures' signs."""
    return list(dict.fromkeys([*rcParams["font.family"], _OWN_FONT]))


def wrapped(sentences: list[str], inches: float) -> list[str]:
    """Break some notes into lines. A right-to-left name stays on one line."""
    lines: list[str] = []
    for word in _WORD.findall(" ".join(sentences)):
        if lines and text_width(f"{lines[-1]} {word}", SMALL_FONT) <= inches:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines

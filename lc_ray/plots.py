"""What all figures share: a size and a style for print, series that can be told apart, and users' text made legible.

A function that draws takes its figure from `panels`, and passes every name through `legible`. It is called through
`image_files` or `drawn`, which give it the style and the fonts.
"""

import io
import math
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from os.path import commonprefix
from pathlib import Path
from typing import Any

import regex
from matplotlib import font_manager, get_data_path, rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, FontProperties, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

# These are in inches: a paper's text, and one of its two columns. At those widths no text is under 7 points.
PAGE_WIDTH = 6.3
COLUMN_WIDTH = 3.05
SMALL_FONT = 7
DOTS_AN_INCH = 300

# Okabe and Ito's seven come first. The others were chosen to be far from those and from each other in CIELAB, also
# for red-green blindness.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#bbcc77", "#dd1144", "#774488", "#775500", "#337777", "#ff8899", "#112299", "#00ddee"),
    *("#8877ff", "#224400", "#770055", "#99dd55", "#bb9944", "#0055bb", "#773344", "#557744"),
)
GREY = "0.45"
# The numbers of colours, markers and dashes have no common factor, so their combinations don't repeat.
MARKERS = "os^DvPX"
_DASHES = ("-", "--", "-.")

_OWN_FONT = "DejaVu Sans"
_FONT_SIZE = 8
_STYLE: Any = {
    # Names are the users' text, not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    # Unhinted text has the same width in every format, so one layout fits all.
    "text.hinting": "no_hinting",
    "font.size": _FONT_SIZE,
    "axes.titlesize": _FONT_SIZE,
    "axes.labelsize": _FONT_SIZE,
    "xtick.labelsize": SMALL_FONT,
    "ytick.labelsize": SMALL_FONT,
    "legend.fontsize": SMALL_FONT,
    "legend.frameon": False,
    "legend.columnspacing": 1.4,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.8,
    "savefig.dpi": DOTS_AN_INCH,
    # Publishers refuse Matplotlib's usual Type 3 fonts. This is TrueType.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "lc-ray",
}
# Without dates, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
_NOTE_LINE_HEIGHT = 0.125


class Plot(Figure):
    """A figure that keeps its style when it is saved, and that a notebook shows without pyplot.

    Attributes:
        notes: Sentences that say how to read the figure. They are printed under it.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.notes: list[str] = []

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Write the figure, as Matplotlib does."""
        with rc_context(_STYLE):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=140)
        return image.getvalue()


def image_files(name: str, draw: Callable[[], Plot]) -> dict[str, bytes]:
    """Draw a figure, and return it as PNG, PDF and SVG, by file name."""
    lettering = _Lettering()
    figure = _drawn(draw, lettering)
    files = {f"{name}.{suffix}": _saved(figure, suffix) for suffix in ("png", "pdf")}
    if lettering.without_font or lettering.outlined:
        # An SVG's text is drawn with its viewer's fonts, which may have what this machine lacks.
        figure = _drawn(draw, _Lettering(is_for_viewer=True))
    return files | {f"{name}.svg": _saved(figure, "svg")}


def drawn(draw: Callable[[], Plot]) -> Plot:
    """Draw a figure for a program to show, change or save."""
    return _drawn(draw, _Lettering())


def _drawn(draw: Callable[[], Plot], lettering: "_Lettering") -> Plot:
    earlier = _LETTERING.set(lettering)
    try:
        with rc_context(_STYLE | {"font.family": _usual_families()}):
            figure = draw()
            finish(figure)
    finally:
        _LETTERING.reset(earlier)
    if lettering.without_font:
        warnings.warn(_NO_FONT, stacklevel=1)
    return figure


def _usual_families() -> list[str]:
    """List the fonts that the user has set for Matplotlib, and then its own, which has the figures' signs."""
    return list(dict.fromkeys([*rcParams["font.family"], _OWN_FONT]))


def _saved(figure: Plot, suffix: str) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=suffix, metadata=_METADATA[suffix])
    # The layout takes as long as the drawing, and the other formats can use this one's.
    with rc_context({"figure.constrained_layout.use": False, "figure.autolayout": False}):
        figure.set_layout_engine(None)
    return image.getvalue()


def finish(figure: Plot) -> None:
    """Give a figure's text its fonts, and print its notes. Call this before measuring anything in the figure."""
    _lettering().forget_unused(figure)
    room = figure.get_figwidth() - 0.15
    lines = [*_wrapped(figure.notes, room), *_wrapped(_lettering().notes(), room)]
    if lines:
        added_lines = len(lines) - len(figure.get_supxlabel().splitlines())
        figure.supxlabel("\n".join(lines), fontsize=SMALL_FONT, color="0.25")
        figure.set_figheight(figure.get_figheight() + _NOTE_LINE_HEIGHT * added_lines)
    set_fonts(figure)


def _wrapped(sentences: list[str], inches: float) -> list[str]:
    """Break some notes into lines. A right-to-left name stays on one line."""
    lines: list[str] = []
    for word in _WORD.findall(" ".join(sentences)):
        if lines and _width(f"{lines[-1]} {word}", SMALL_FONT) <= inches:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


# Panels, series and legends


def panels(count: int, columns: int, height: float, width: float = PAGE_WIDTH, **sharing: Any) -> tuple[Plot, list]:
    """Make a figure of `count` panels in rows, and return it with them.

    Args:
        count: The number of panels.
        columns: The most panels in a row.
        height: Each row's height, in inches. A legend and notes add their own.
        width: The whole figure's width, in inches.
        **sharing: Arguments for Matplotlib's `subplots`, such as `sharey`.
    """
    rows = math.ceil(count / columns)
    figure = Plot(figsize=(width, height * rows), layout="constrained")
    grid = list(figure.subplots(rows, math.ceil(count / rows), squeeze=False, **sharing).flat)
    for unused in grid[count:]:
        unused.remove()
    for axes in grid[:count]:
        axes.grid(axis="y")
        axes.tick_params(length=2.5, width=0.6, pad=2)
    return figure, grid[:count]


def label_edges(grid: Sequence[Axes], below: str = "", beside: str = "") -> None:
    """Label the x axis of the lowest panel in each column, and the y axis of the first in each row."""
    columns = grid[0].get_gridspec().ncols  # type: ignore[union-attr]
    for axes in grid[-columns:]:
        axes.set_xlabel(below)
    for axes in grid[::columns]:
        axes.set_ylabel(beside)


def whole_ticks(axes: Axes, places: Iterable[int], most: int = 7) -> None:
    """Put the x axis's ticks at some places, such as layers, or at round numbers if those lie too near each other."""
    numbers = sorted(set(places))
    span = numbers[-1] - numbers[0]
    gaps = [upper - lower for lower, upper in pairwise(numbers)]
    if min(gaps, default=0) * (most - 1) >= span:
        axes.set_xticks(numbers)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(most - 1, integer=True, steps=[1, 2, 4, 5, 10]))
    margin = max(0.06 * span, 0.4)
    axes.set_xlim(numbers[0] - margin, numbers[-1] + margin)


def series(number: int) -> dict[str, Any]:
    """Choose the style of a figure's line by its number. Markers and dashes tell lines apart in grey print."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": _DASHES[number // len(MARKERS) % len(_DASHES)],
    }


def draw_tested(axes: Axes, x: Sequence[Any], y: Sequence[Any], is_beyond: Sequence[bool], **style: Any) -> None:
    """Draw a line whose markers are filled where a value is beyond chance, and hollow elsewhere."""
    # A marker at 0 is drawn whole, over the axis.
    style |= {"clip_on": False, "in_layout": False, "zorder": 3}
    axes.plot(x, y, **style, markerfacecolor="white")
    filled = [number for number, beyond in enumerate(is_beyond) if beyond]
    if filled:
        style["linestyle"] = ""
        axes.plot(x, y, **style, markevery=filled)


def key(**style: Any) -> Line2D:
    """Make a line that stands only in a legend."""
    return Line2D([], [], **style)


def add_legend(figure: Plot, entries: Iterable[tuple[str, Any]], most_columns: int | None = None) -> None:
    """Put a legend of (label, handle) above the panels, in as few rows as fit, and make room for it."""
    listed = list(entries)
    if not listed:
        return
    labels, handles = zip(*listed, strict=True)
    widths = [_width(label, SMALL_FONT) + 4.3 * SMALL_FONT / 72 for label in labels]
    most = min(len(labels), most_columns or len(labels))
    fitting = [
        count
        for count in range(1, most + 1)
        if sum(max(widths[first::count]) for first in range(count)) <= figure.get_figwidth()
    ] or [1]
    # Of the ways with the fewest rows, that with the fewest columns has the most even ones.
    columns = fitting[-1] if most_columns else min(fitting, key=lambda count: math.ceil(len(labels) / count))
    # Matplotlib fills a legend by columns, and people read it by rows.
    order = sorted(range(len(labels)), key=lambda number: number % columns)
    figure.legend([handles[i] for i in order], [labels[i] for i in order], loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.15 * math.ceil(len(labels) / columns))


# Users' text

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
class _Lettering:
    """What the names in one figure need."""

    is_for_viewer: bool = False  # whether the text stays text, for another machine's fonts
    families: list[str] = field(default_factory=list)  # the fonts needed beside the usual one
    outlined: set[str] = field(default_factory=set)  # the code points that need those fonts, or shaping
    # These two hold the names or codes that stand for characters.
    without_font: set[str] = field(default_factory=set)
    shapeless: set[str] = field(default_factory=set)

    def forget_unused(self, figure: Plot) -> None:
        """Leave out of the counts the characters of names that were spelled, but found no place in the figure."""
        if self.without_font or self.shapeless:
            text = " ".join([*figure.notes, *(text.get_text() for text in figure.findobj(Text))])
            for spellings in (self.without_font, self.shapeless):
                spellings -= {spelling for spelling in spellings if spelling[1:-1].removeprefix("U+") not in text}

    def notes(self) -> list[str]:
        """Say how many characters are spelled out, and why."""
        reasons = {"with no font": self.without_font, "with no shape": self.shapeless}
        counts = [f"{len(characters):,} {reason}" for reason, characters in reasons.items() if characters]
        return [f"Characters given by name or code, in ⟦ ⟧: {' and '.join(counts)}."] if counts else []


_LETTERING: ContextVar[_Lettering] = ContextVar("lettering")


def _lettering() -> _Lettering:
    return _LETTERING.get(_Lettering())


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
        trial = _Lettering(_lettering().is_for_viewer)
        width = _width(_spelled(kept(count), trial), size, trial)
        if width <= inches:
            break
        count = max(min(count - 1, math.ceil(1.1 * count * inches / width)), 1)
    if count < len(characters) and not keep_end and " " in characters[count // 2 : count]:
        # Half a word could pass for another word.
        count -= characters[:count][::-1].index(" ")
    return _spelled(kept(count), _lettering())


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
    lettering = _lettering()
    if not lettering.outlined:
        return
    for text in artist.findobj(Text):
        if lettering.outlined.intersection(text.get_text()):
            text.set_fontfamily([*rcParams["font.family"], *lettering.families])
            if not lettering.is_for_viewer:
                # As text in a PDF, joiners shift their neighbours, and OpenType fonts are embedded as the wrong kind.
                text.set_path_effects([Normal()])


def _width(text: str, size: float, lettering: _Lettering | None = None) -> float:
    """Measure a line of text, in inches."""
    font = FontProperties(family=[*rcParams["font.family"], *(lettering or _lettering()).families], size=size)
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]) / 72


def _spelled(characters: list[str], lettering: _Lettering) -> str:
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

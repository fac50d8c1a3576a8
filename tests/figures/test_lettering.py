"""Users' text in a figure: control characters, long names, missing glyphs and right-to-left scripts."""

import io
import re
import warnings
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager, get_data_path, rc_context
from matplotlib.colors import to_rgb
from PIL import Image, ImageCms

from lc_ray import lettering, plots

pytestmark = pytest.mark.filterwarnings("ignore:No font on this machine", "error:Glyph")


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    """Make this a machine with only Matplotlib's fonts. A test installs one by adding its path to the list."""
    files = []
    own = [font for font in font_manager.fontManager.ttflist if font.fname.startswith(get_data_path())]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)
    lettering._other_fonts.cache_clear()
    yield files
    lettering._other_fonts.cache_clear()


def titled(name, ending=""):
    def draw():
        figure, (axes,) = plots.panels(1, 1, 0.6, 3)
        axes.set_axis_off()
        axes.set_title(lettering.legible(name, 2.5, size=8) + ending)
        return figure

    return draw


def text_of(svg):
    return "".join("".join(text.itertext()) for text in ElementTree.fromstring(svg).findall(".//{*}text"))


def ink(png):
    """Give the dark pixels of a picture, without its margins."""
    is_dark = np.asarray(Image.open(io.BytesIO(png)).convert("L")) < 128
    rows, columns = np.nonzero(is_dark)
    return is_dark[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def font_of_a_square(path, character):
    """Write a font whose one character is a black square."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 800), (800, 800), (800, 0)):
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "square"])
    builder.setupCharacterMap({ord(character): "square"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (900, 0), "square": (900, 0)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Squares", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    return str(path)


@pytest.mark.parametrize(
    ("name", "spelled"),
    [
        ("naïve $x_1$ <b>", "naïve $x_1$ <b>"),
        ("a\x00\x07b", "a⟦U+0000 0007⟧b"),
        ("two\r\nlines", "two⟦U+000D 000A⟧lines"),
        ("\ud800\uffff\ue000", "⟦U+D800 FFFF E000⟧"),
        ("\u202eevil", "⟦U+202E⟧evil"),
        ("a, \ufe0f", "a, ⟦U+FE0F⟧"),
        ("❤\ufe0f", "❤\ufe0f"),
        ("🔥", "⟦fire⟧"),
        ("👩\u200d🚀", "⟦woman + rocket⟧"),
        ("🇬🇧", "⟦flag GB⟧"),
        ("日本 x", "⟦U+65E5 672C⟧ x"),
        ("z" + "\u0301" * 50, "⟦U+007A 0301 0301 0301…⟧"),
        ("", ""),
    ],
)
def test_a_character_that_cannot_be_drawn_is_spelled_out(name, spelled):
    assert lettering.legible(name, 3) == spelled


def test_no_character_that_xml_forbids_is_left_in_a_name():
    forbidden = [*range(9), 11, 12, *range(14, 32), 0xD800, 0xDFFF, 0xFFFE, 0xFFFF]
    for code in forbidden:
        assert ElementTree.fromstring(f"<a>{lettering.legible(f'a{chr(code)}', 3)}</a>").text == f"a⟦U+{code:04X}⟧"


def test_missing_characters_are_counted_and_an_svg_keeps_them():
    with pytest.warns(UserWarning, match="fonts-noto-cjk"):
        figure = plots.drawn(titled("日本日🔥\x07"))
    assert "3 with no font and 1 with no shape" in " ".join(figure.get_supxlabel().split())
    assert "日本日🔥⟦U+0007⟧" in text_of(plots.image_files("a", titled("日本日🔥\x07"))["a.svg"])


def test_a_name_that_is_not_drawn_is_not_counted():
    def draw():
        lettering.legible("日\x07", 1)
        return titled("word")()

    with warnings.catch_warnings(action="error"):
        assert plots.drawn(draw).get_supxlabel() == ""


def test_a_font_is_used_as_soon_as_it_is_installed(installed, tmp_path):
    (tmp_path / "damaged.ttf").write_bytes(b"no font")
    installed += [str(tmp_path / "damaged.ttf"), font_of_a_square(tmp_path / "squares.ttf", "日")]
    with warnings.catch_warnings(action="error"):
        files = plots.image_files("a", titled("日"))
    assert ink(files["a.png"]).mean() > 0.95
    assert text_of(files["a.svg"]) == "日"


def test_a_right_to_left_name_leaves_what_follows_it_on_the_right():
    drawn = ink(plots.image_files("a", titled("שלום", " 1 █"))["a.png"])
    assert drawn[:, -10:].mean() > 0.9


def test_a_long_name_is_cut_to_its_room_between_words():
    assert lettering.legible("report, information, statements", 1.3) == "report, information, …"
    for name in ("W" * 500, "i" * 500, "日" * 100_000):
        title = plots.drawn(titled(name)).axes[0].title
        assert title.get_text().endswith("…")
        assert 1.2 < title.get_window_extent().width / title.figure.dpi <= 2.55


def test_long_names_that_differ_only_in_the_middle_stay_apart():
    names = [f"{'experiments/' * 9}seed-{seed}{'/checkpoint' * 9}" for seed in (1, 2, 21)]
    labels = lettering.legible_names(names, 1.5)
    assert [re.search(r"\d+", labels[name])[0] for name in names] == ["1", "2", "21"]


def test_the_files_repeat_and_a_pdf_embeds_truetype_whatever_the_user_has_set():
    files = plots.image_files("a", titled("word"))
    with rc_context({"text.usetex": True, "pdf.fonttype": 3}):
        assert plots.image_files("a", titled("word")) == files
    saved = io.BytesIO()
    plots.drawn(titled("word")).savefig(saved, format="pdf")
    for pdf in (files["a.pdf"], saved.getvalue()):
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf


def test_colours_are_far_apart_and_styles_do_not_repeat():
    picture = Image.fromarray(np.uint8([[255 * np.array(to_rgb(colour)) for colour in plots.COLOURS]]))
    to_lab = ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")
    bands = ImageCms.applyTransform(picture, to_lab).split()
    colours = np.array([np.asarray(band)[0] for band in bands]).T * [100 / 255, 1, 1]
    assert min(np.linalg.norm(a - b) for a, b in combinations(colours, 2)) > 18
    styles = [plots.series(number) for number in range(100)]
    assert len({tuple(style.values()) for style in styles}) == 100
    assert len({(style["marker"], style["linestyle"]) for style in styles[:21]}) == 21

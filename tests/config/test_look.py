"""Tests the look's settings and files, and the shaders' text, without GL."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFile

from posedemo.config.isf import OWN_SHADERS
from posedemo.config.layers import EFFECT_KEYS, LAYERS
from posedemo.config.loading import load
from posedemo.config.look import Look, Theme
from posedemo.draw import assets
from posedemo.draw.text.fonts import read_font
from posedemo.errors import PosedemoError, SettingError
from posedemo.system.pictures import read_scaled
from tests.data import ROOT


@pytest.fixture
def look(tmp_path):
    def loaded(text):
        (tmp_path / "venue.toml").write_text(text, "utf-8")
        return load({"config": tmp_path / "venue.toml"}).look

    return loaded


def test_each_effect_has_its_own_key_and_the_released_ones_stay():
    assert list(EFFECT_KEYS.items())[:4] == [("1", "particles"), ("2", "trails"), ("3", "glow"), ("4", "mask")]
    assert len(EFFECT_KEYS) == sum(bool(entry.key and entry.help) for entry in LAYERS.values())


def test_the_table_needs_no_numpy_or_gl():
    code = "import sys, posedemo.config.look; sys.exit(bool({'posedemo.gl.api', 'numpy', 'PIL'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_a_partial_theme_keeps_the_kiosks_preset(look):
    kiosk = look('kiosk = true\n[theme]\ntitle = """\n  Entrez\n  どうぞ\n"""')
    assert (kiosk.faces, kiosk.hud, kiosk.mirror) == (False, "off", True)
    assert kiosk.theme == Theme(title="Entrez\nどうぞ")
    assert look("kiosk = true\nfaces = true").faces and not look("").faces


@pytest.mark.parametrize("written", ["#00FF00", "00ff00", "#0f0", " Lime", "rgb(0, 255, 0)", "0x00ff00"])
def test_a_colour_however_it_is_written(look, written):
    assert look(f"background = '{written}'").background == "#00ff00"
    assert look(f"[theme]\ncolours = ['{written}', 'red']").theme.colours == ("#00ff00", "#ff0000")


def test_files_start_from_the_configs_folder(look, tmp_path):
    found = look("background = 'wall.jpg'\n[theme]\nlogo = 'art/logo.png'\nfont = 'Brand.otf'")
    assert (found.background, found.theme.logo) == (tmp_path / "wall.jpg", tmp_path / "art/logo.png")
    assert Path(found.theme.font) == tmp_path / "Brand.otf"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("background = 'blak'", "Did you mean black?"),
        (f"background = '{'x' * 300}'", "not a colour"),
        ("background = '#12345'", "not a colour"),
        ("[theme]\nink = 'rgb(300, 0, 0)'", "not a colour"),
        ("[theme]\naccent = '#ff000080'", "not a colour"),
        ("[theme]\ncolors = ['red']", "Did you mean colours?"),
        (f"[theme]\ntitle = '{'x' * 301}'", "at most 300"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named(look, text, words):
    with pytest.raises(SettingError, match=re.escape(words)):
        look(text)


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), (b"", "empty|damaged"), (b"<svg/>", "damaged")])
@pytest.mark.parametrize("role", ["logo", "font", "background"])
def test_a_bad_file_is_refused_with_its_role_and_cause(tmp_path, role, content, cause):
    path = tmp_path / "bad.file"
    if content is not None:
        path.write_bytes(content)
    looks = {"logo": Look(theme=Theme(logo=path)), "font": Look(theme=Theme(font=str(path)))}
    with pytest.raises(PosedemoError, match=f"The {role} .*bad.file.*({cause})"):
        assets.check_assets(looks.get(role, Look(background=path)))


def test_a_font_that_is_cut_short_or_not_installed_is_refused(tmp_path):
    (tmp_path / "cut.ttf").write_bytes(Path(read_font("DejaVu Sans").file).read_bytes()[:90_000])
    for font, words in ((tmp_path / "cut.ttf", "damaged"), ("Nonesuch Sans", "No font named"), ("/dev/zero", "64 MB")):
        with pytest.raises(PosedemoError, match=words):
            assets.check_assets(Look(theme=Theme(font=str(font))))


def test_a_picture_in_use_outlives_its_file_and_refusals_but_follows_an_edit(tmp_path):
    def checked(path, colour=None):
        if colour:
            Image.new("RGB", (len(colour),) * 2, colour).save(path)
        assets.check_assets(Look(theme=Theme(logo=path)))

    checked(path := tmp_path / "logo.png", "red")
    assert assets.logo(path).getpixel((0, 0)) == (255, 0, 0, 255)
    checked(path, "blue")
    path.write_bytes(b"half saved")
    checked(path)
    path.unlink()
    for other in "abc":
        checked(tmp_path / f"{other}.png", "white")
    checked(path)
    assert assets.logo(path).getpixel((0, 0)) == (0, 0, 255, 255)


@pytest.mark.parametrize(("name", "size"), [("a.png", (9000, 8000)), ("a.tif", (6000, 5000)), ("a.png", (1, 70_000))])
def test_a_picture_that_would_fill_a_board_is_refused_from_its_header(tmp_path, monkeypatch, name, size):
    Image.new("1", size).save(tmp_path / name)
    monkeypatch.delattr(ImageFile.ImageFile, "load")
    with pytest.raises(PosedemoError, match=f"The background .* is {size[0]} x {size[1]}, and the limit"):
        assets.check_assets(Look(background=tmp_path / name))


def test_a_phones_largest_jpeg_is_decoded_small_and_upright(tmp_path):
    picture = Image.new("L", (12000, 9000))
    picture.paste(255, (0, 0, 12000, 3000))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture.save(tmp_path / "a.jpg", exif=exif)
    mask = assets.mask(tmp_path / "a.jpg")
    assert (mask.size, mask.getpixel((700, 9))[0], mask.getpixel((9, 9))[0]) == ((768, 1024), 255, 0)


@pytest.mark.parametrize("longest_px", [700, 2299, 4096])
def test_scaling_in_tiles_leaves_no_seam(tmp_path, longest_px):
    noise = Image.fromarray(np.random.default_rng(1).integers(0, 256, (1100, 2300, 3), np.uint8))
    noise.save(tmp_path / "noise.bmp")
    scaled = read_scaled(tmp_path / "noise.bmp", longest_px, "The logo")
    assert scaled.width == min(longest_px, 2300)
    assert np.abs(np.asarray(scaled)[..., :3].astype(int) - noise.resize(scaled.size)).max() <= 1


def test_the_pictures_of_all_scenes_are_limited_by_the_machines_memory(tmp_path, monkeypatch):
    Image.new("1", (4000, 3000)).save(tmp_path / "0.png")
    for number in range(1, 6):
        (tmp_path / f"{number}.png").symlink_to("0.png")
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 1 << 18, "SC_PAGE_SIZE": 4096}.get)
    with pytest.raises(PosedemoError, match=r"all scenes need 274 MB\. The limit is 256 MB"):
        assets.preload_assets([Look(background=path) for path in tmp_path.glob("*.png")])


def test_every_smoothstep_has_rising_edges():
    """GLSL ES leaves the others undefined, and llvmpipe does not show it. Only numbers can be checked, so use those."""
    text = "".join(path.read_text() for path in (*(ROOT / "shaders").rglob("*.*"), *OWN_SHADERS.values()))
    edges = re.findall(r"smoothstep\(([^,]*),([^,]*),", text)
    assert len(edges) > 10 and [pair for pair in edges if not float(pair[0]) < float(pair[1])] == []

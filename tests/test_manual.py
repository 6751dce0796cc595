"""The manual's examples run as they are written, and its links lead somewhere.

A block marked ``sh`` or ``python`` is run, and a ``text`` block after it is what it prints.
"""

import inspect
import io
import os
import re
import shlex
import shutil
import subprocess
from contextlib import chdir, redirect_stdout
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import dask_uat
from dask_uat.command import main

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted([*ROOT.glob("examples/**/README.md"), *ROOT.glob("docs/*.md")]),
]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
#: The demo's own 4 million samples would take most of this file's time.
DEFAULTS = {"demo": {"samples": "2e4"}}
#: Other versions of the libraries may move a fit's figures a little.
DRIFT = 0.1


def blocks(page):
    return FENCE.findall((ROOT / page).read_text(encoding="utf-8"))


def peer_of(language, code):
    """The other tool that a block is written for, if any."""
    found = re.match(r"(gmt) " if language == "sh" else r"import (verde)\n", code)
    return found and found[1]


def run_shell(code):
    for line in re.split(r"\n|&&", code.replace("\\\n", " ").strip()):
        program, *words = shlex.split(line, comments=True)
        if program == "pytest" or (program, words[0]) == ("pip", "install"):
            continue
        assert program == "dask-uat", f"this test cannot run {line}"
        result = CliRunner().invoke(main, words, catch_exceptions=False, default_map=DEFAULTS)
        assert result.exit_code == 0, f"{line}\n{result.output}"
        print(result.output, end="")


def is_like(line, quote):
    def figures(text):
        return [float(number.replace(",", "")) for number in NUMBER.findall(text)]

    same_words = NUMBER.split(line) == NUMBER.split(quote)
    return same_words and figures(line) == pytest.approx(figures(quote), rel=DRIFT)


class Reader:
    """Someone who follows a page from top to bottom, in one folder and one Python session."""

    def __init__(self, page, folder):
        self.page, self.folder, self.names, self.quotes = page, folder, {}, []
        printed = ""
        for language, code in blocks(page):
            assert language in ("sh", "python", "text", "csv", "json"), code
            if language == "text":
                self.quotes.append((code, printed))
            elif language in ("sh", "python") and not peer_of(language, code):
                with chdir(folder), redirect_stdout(io.StringIO()) as output:
                    run_shell(code) if language == "sh" else exec(code, self.names)
                printed = output.getvalue()

    def check_quotes(self):
        assert self.quotes
        for quoted, printed in self.quotes:
            for quote in set(quoted.splitlines()) - {"..."}:
                assert any(is_like(line, quote) for line in printed.splitlines()), printed

    def try_peer(self, peer):
        if peer == "verde":
            pytest.importorskip("verde", reason="needs verde")
        elif not shutil.which(peer):
            pytest.skip(f"needs {peer}")
        for language, code in blocks(self.page):
            if peer_of(language, code) == peer == "verde":
                exec(code, self.names)
            elif peer_of(language, code) == peer:
                subprocess.run(["bash", "-eo", "pipefail", "-c", code], cwd=self.folder, check=True)


def survey(columns, lower, upper, n_rows=5000):
    """Noisy samples of some hills over a box."""
    random = np.random.default_rng(0)
    unit = random.random((n_rows, 2))
    values = 100 * np.sin(6 * unit[:, 0]) * np.cos(5 * unit[:, 1]) + random.normal(0, 3, n_rows)
    return pd.DataFrame(np.c_[lower + unit * np.subtract(upper, lower), values], columns=columns)


def public_data(name):
    path = Path(os.environ.get("DASK_UAT_DATA", ""), name)
    return path if path.is_file() else None


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    pytest.importorskip("rasterio", reason="needs the extra geo")
    if path := public_data("southern_africa_gravity.csv"):
        stations = pd.read_csv(path)
    else:
        stations = survey(["longitude", "latitude", "gravity_mgal"], (12, -35), (33, -17))
        stations["height_sea_level_m"] = np.random.default_rng(1).uniform(0, 2000, len(stations))
    folder = tmp_path_factory.mktemp("tutorial")
    stations.to_csv(folder / "southern-africa-gravity.csv.xz", index=False)
    return Reader("docs/tutorial.md", folder)


@pytest.fixture(scope="module")
def switching(tmp_path_factory):
    pytest.importorskip("rasterio", reason="needs the extra geo")
    laspy = pytest.importorskip("laspy", reason="needs the extra geo")
    folder = tmp_path_factory.mktemp("switching")
    survey(["x", "y", "z"], (0, 0), (1000, 600)).to_csv(folder / "survey.csv", index=False)
    cloud = laspy.create(point_format=6, file_version="1.4")
    cloud.x, cloud.y, cloud.z = survey(["x", "y", "z"], (0, 0), (100, 60)).to_numpy().T
    cloud.classification = np.resize([2, 5], len(cloud.x))
    cloud.write(folder / "cloud.laz")
    return Reader("docs/switching.md", folder)


def test_the_readme_runs(tmp_path):
    pytest.importorskip("rasterio", reason="needs the extra geo")
    if path := public_data("osborne_magnetic.parquet"):
        # One corner, since the whole survey takes a minute.
        readings = pd.read_parquet(path).query("longitude > 140.81 and latitude > -21.77")
    else:
        columns = ["longitude", "latitude", "total_field_anomaly_nt"]
        readings = survey(columns, (140.5, -22.2), (140.8, -21.8))
        readings["latitude"] = readings["latitude"].round(2)
        readings["flight_line"] = readings.groupby("latitude").ngroup()
    readings.to_csv(tmp_path / "osborne-magnetic.csv.xz", index=False)
    houses = survey(["longitude", "latitude", "median_house_value"], (-124, 32), (-114, 42), 100)
    houses.to_csv(tmp_path / "housing.csv", index=False)
    names = Reader("README.md", tmp_path).names
    assert 0 < names["std"][0] < names["height"][0]
    assert abs(names["network"].predict([[12_000, 8_000]]) - names["height"]) < names["worst"]
    for name in ("magnetic.tif", "error.tif", "magnetic.jpg", "houses.png", "terrain.zip"):
        assert (tmp_path / name).is_file()


def test_the_networks_tutorial_runs(tmp_path):
    reader = Reader("docs/network.md", tmp_path)
    reader.check_quotes()
    names = reader.names
    assert names["errors"].std() < 0.02
    predicted = pd.read_csv(tmp_path / "predicted.csv")["prediction"]
    np.testing.assert_allclose(predicted, names["heat"], atol=1e-4)


def test_the_tutorial_blanks_the_map_and_its_error_alike(tutorial):
    grid = tutorial.names["grid"]
    assert grid["prediction"].notnull().equals(grid["std"] > 0)
    assert np.isfinite(tutorial.names["pretoria"]["prediction"])


def test_the_tutorial_quotes_what_it_prints(data_dir, tutorial):
    tutorial.check_quotes()


def test_gmt_opens_the_tutorials_grid(tutorial):
    tutorial.try_peer("gmt")


def test_the_command_and_python_give_the_same_blocks(switching):
    means = xr.load_dataset(switching.folder / "mean.nc")["mean"]
    np.testing.assert_allclose(means.T, switching.names["table"].to_xarray()["mean"])


def test_our_commands_give_gmts_blocks_and_cells(switching):
    switching.try_peer("gmt")
    for name, variable in (("mean", "mean"), ("median", "median"), ("surface", "prediction")):
        ours = xr.load_dataset(switching.folder / f"{name}.nc")[variable]
        theirs = xr.load_dataset(switching.folder / f"gmt-{name}.nc")["z"]
        xr.align(ours, theirs, join="exact")
        # GMT writes float32, and its surface follows the noise.
        np.testing.assert_allclose(ours, theirs, atol=20 if name == "surface" else 1e-4)


def test_our_calls_give_verdes_blocks_and_cells(switching):
    switching.try_peer("verde")
    names = switching.names
    order = np.lexsort(names["block_centers"][::-1])
    np.testing.assert_allclose(np.transpose(names["block_centers"])[order], names["centers"])
    np.testing.assert_allclose(names["block_medians"][order], names["medians"])
    np.testing.assert_allclose(names["spline_grid"].easting, names["grid"].x)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(text):
    targets = re.findall(r'(?:\]\(|src=")([^)"\s]+)', re.sub(r"`[^`\n]*`", "", text))
    return [target for target in targets if "://" not in target]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    broken = {link for link in links(prose(page)) if not resolves(link)}
    assert not broken


def test_the_readme_lists_every_page():
    table = prose(PAGES[0]).partition("## Manual")[2]
    assert {ROOT / link for link in links(table)} == set(PAGES[1:])


def test_every_flag_is_on_the_commands_page():
    page, context = (ROOT / "docs/command.md").read_text(encoding="utf-8"), click.Context(main)
    shown = set(re.findall(r"--[\w-]+", page))
    for name in main.list_commands(context):
        options = [p for p in main.get_command(context, name).params if isinstance(p, click.Option)]
        assert [option.opts for option in options if not shown & set(option.opts)] == [], name


def test_every_argument_is_in_the_reference():
    words = set(re.findall(r"\w+", (ROOT / "docs/reference.md").read_text(encoding="utf-8")))
    for name in ("SurfaceRegressor", "UniformRegressor", "check", "denoise", "open_samples"):
        assert set(inspect.signature(getattr(dask_uat, name)).parameters) - words == set(), name

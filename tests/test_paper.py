import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from examples.paper import EXPERIMENTS, figure_5
from examples.paper.__main__ import main

DOCS = Path(__file__).parents[1] / "docs"


def documented_verdicts(name):
    row = rf"^\| (.+?) \| \[{name}\]\(images/paper/{name}\.png\) \| (.+?) \|$"
    return dict(re.findall(row, (DOCS / "paper.md").read_text(encoding="utf-8"), re.MULTILINE))


def check_figure_2(found):
    assert found["classes"] == pytest.approx([3, 5, 10, 11], abs=1)


def check_figure_5(found):
    assert np.all(np.diff(found["ratio_10"]) < 0)
    assert 0.8 < found["share_of_most_10"][-1] <= 1


def check_figure_8(found):
    for curve in (found["chirp"], found["spikes"]):
        narrow, wide = curve["2 layers"]
        assert narrow > 1.5 * curve["transformer"] > wide


def check_training(found):
    assert all(error["transformer"] < 0.1 < error["mlp"] < 0.7 for error in found.values())


def check_uniform_error(found):
    for d in (1, 2, 3):
        assert found[f"d={d}"]["rate"] == pytest.approx(-1 / (d + 2), abs=0.07)
        assert 0.2 < found[f"d={d}"]["error_over_bound"] < 1
        assert found[f"d={d}"]["residual"] < 1e-9


def check_fine_tuning(found):
    assert found["κ"]["parameters"]["tuned"] == found["κ"]["x"]
    assert found["q"]["parameters"]["tuned"] == [12] * 3
    assert found["q"]["samples"]["tuned"][-1] < 32**2 < found["q"]["samples"]["afresh"][-1] / 50


def check_oracle_samples(found):
    assert found["error_on_steps"] < 1e-9
    assert found["plane"]["error"] == pytest.approx([(q + 1) / 2 / q**2 for q in (4, 8, 16)], 1e-4)
    assert found["cantor"]["classes"] == [2**k - 1 for k in range(3, 8)]
    assert found["cantor"]["rate"] == pytest.approx(-1, abs=0.1)


def check_spectrum(found):
    for distances in found["distance_from_1"].values():
        assert distances[-1] < distances[0] / 3


def check_conditioning(found):
    assert 1e-4 < found["least_range"][0] < found["least_range"][1] < 1
    assert max(found["narrow"]["miss"]) < 1e-9


def check_sample_size(found):
    printed, planned = found["printed"], found["planned"]
    assert (printed["samples"], printed["met"], found["planned_q"]) == (484_057, 0, [32, 32])
    assert printed["real_run"] == pytest.approx(printed["median"], rel=0.3)
    assert planned["met"] >= 0.995


def check_bias(found):
    assert found["root_over_p"] == pytest.approx(-2.5, abs=0.05)
    assert found["printed"]["firing"] == pytest.approx(0.5, abs=0.01)
    assert found["corrected"]["length"] == pytest.approx(1, abs=0.05)


def check_codes(found):
    assert min(found["x / √d, as printed"]) > 1e15
    assert max(found["position"] + found["spread"]) < 1e7


def check_ties(found):
    assert found["tied"][0] == 0 < found["tied"][1] < found["tied"][2] < 0.15
    assert max(found["averaged"]) > 0.1


def check_bumps(found):
    assert (found["printed"], found["indicators"]) == pytest.approx((63.98, 1), abs=0.005)


def check_risk_parts(found):
    assert found["q"][np.argmin(found["excess risk"])] in (32, 64)
    # A step function misses a smooth field by its slope squared over 12 q².
    assert found["approximation"][-1] == pytest.approx(12**2 / 2 / 12 / 256**2, rel=0.1)


def check_ridge_path(found):
    assert found["train"][0] < 1e-3
    assert 0.09 < min(found["test"]) < 0.15


def check_barron(found):
    assert [fit["rate"] for fit in found["barron"].values()] == pytest.approx([-1, -1], abs=0.25)
    assert found["random"]["16"]["error"][-1] > 100 * found["random"]["2"]["error"][-1]


check_figure_9 = check_figure_10 = check_training


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_gives_its_numbers_verdicts_and_figure(tmp_path, name):
    main([name, "--small", "--out", str(tmp_path)])
    record = json.loads((tmp_path / f"{name}.json").read_text())
    globals()[f"check_{name}"](record["numbers"])
    assert record["verdicts"] == documented_verdicts(name)
    with Image.open(tmp_path / f"{name}.png") as drawn:
        assert 0.02 < np.mean(np.asarray(drawn.convert("L")) < 200) < 0.9
        with Image.open(DOCS / "images" / "paper" / f"{name}.png") as documented:
            assert drawn.size == documented.size


def test_figure_5_needs_no_download(monkeypatch, tmp_path):
    monkeypatch.setenv("DASK_UAT_DATA", str(tmp_path))
    result = figure_5.run(small=True)
    assert result.numbers["data"] == "scikit-learn's digits"
    assert result.verdicts == documented_verdicts("figure_5")


def test_the_command_refuses_a_wrong_name_and_keeps_earlier_results(tmp_path, capsys):
    (tmp_path / "bumps.png").write_text("earlier")
    for names, message in ((["figure_3"], "Choose from figure_2"), ([], "--overwrite")):
        with pytest.raises(SystemExit):
            main([*names, "--out", str(tmp_path)])
        assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
    main(["bumps", "--out", str(tmp_path), "--overwrite"])
    assert (tmp_path / "bumps.png").read_bytes().startswith(b"\x89PNG")
    assert "holds with a correction" in capsys.readouterr().out

import json
from dataclasses import asdict

import numpy as np
import pytest

from dask_uat import Encoder
from dask_uat.network.encoding import scale_test, spread_codes


def test_the_report_describes_the_encoder():
    report = scale_test(1e4, clusters=8, random_state=2)
    encoder, codes = Encoder(1e4, random_state=2), spread_codes(8, 2)
    first, second = encoder.spectra(codes)
    assert report.condition == pytest.approx(np.linalg.cond(encoder.design(codes)))
    assert report.layer1_largest_singular_value == pytest.approx(first[0])
    assert report.layer2_smallest_singular_value == pytest.approx(second[-1])
    assert report.normals_per_second == pytest.approx(1e4 * (32 + 8) / report.seconds)
    assert report.residual < 1e-10


def test_a_singular_design_is_reported_as_json():
    report = json.loads(json.dumps(asdict(scale_test(1, method="dense")), allow_nan=False))
    assert report["residual"] > 0.1


def test_on_a_cluster(client):
    assert scale_test(1e4).peak_memory > 2**25

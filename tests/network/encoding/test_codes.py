import numpy as np

from dask_uat.network.encoding import position_codes, spread_codes


def test_spread_codes_are_seeded_unit_vectors_far_apart():
    codes = spread_codes(500, 3)
    np.testing.assert_allclose(np.linalg.norm(codes, axis=1), 1)
    np.testing.assert_array_equal(spread_codes(7, 3), codes[:7])
    assert codes.shape == (500, 32)
    assert np.abs(codes @ codes.T - np.eye(500)).max() < 0.85
    assert np.abs(codes @ spread_codes(500, 4).T).max() < 0.85


def test_position_codes_lift_the_cube_to_the_sphere():
    codes = position_codes(np.array([[0.5] * 4, [1.0] * 4, [0.0, 0.5, 0.5, 0.5]]))
    np.testing.assert_allclose(codes, [[0, 0, 0, 0, 1], [0.5] * 4 + [0], [-0.8, 0, 0, 0, 0.6]])

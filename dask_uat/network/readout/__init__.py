"""The readout, and the R-only tall-skinny QR that it shares with the encoder and the baseline."""

from dask_uat.network.readout.interpolation import Readout, solve_readout

__all__ = ["Readout", "solve_readout"]

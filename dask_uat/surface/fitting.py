"""A fit, stage by stage."""

from dask_uat.samples import Samples
from dask_uat.surface.effects.advice import warn_of_wanted_settings
from dask_uat.surface.model.building import build
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.options import Options
from dask_uat.surface.table.tables import Table, inspected
from dask_uat.surface.validation.analysis import analyse


def fit(given: Samples | Table, options: Options) -> Fitted:
    inspection = inspected(given, options)
    inspection.warn_of_copies()
    fitted = build(inspection, analyse(inspection, options), options)
    warn_of_wanted_settings(inspection.table, fitted, options)
    return fitted

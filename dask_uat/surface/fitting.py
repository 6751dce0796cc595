"""A fit, stage by stage."""

from dask_uat.samples import Samples
from dask_uat.surface.effects.advice import advise, looks_at
from dask_uat.surface.model.building import Build
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.options import Options
from dask_uat.surface.table.tables import Table, inspected
from dask_uat.surface.validation.analysis import analyse


def fit(given: Samples | Table, options: Options) -> Fitted:
    inspection = inspected(given, options)
    inspection.warn_of_copies()
    build = Build.of(inspection, analyse(inspection, options), options)
    looks = looks_at(inspection.table, options)
    # A table that was made for this fit is freed: here at once, and on workers shard by shard.
    del inspection
    fitted = build.run()
    if looks:
        advise(looks(fitted), options)
    return fitted

"""``python -m dask_uat`` is the ``dask-uat`` command."""

from dask_uat.command import main

if __name__ == "__main__":
    main(prog_name="dask-uat")

"""The program ``dask-uat``, which ``python -m dask_uat`` runs too."""

from dask_uat.runtime.collector import pause_while_small


def run() -> None:
    pause_while_small()
    from dask_uat.command import main

    main(prog_name="dask-uat")


if __name__ == "__main__":
    run()

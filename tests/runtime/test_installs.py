import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dask_uat
from dask_uat import denoise
from tests.reference import noisy_waves

FIT_ON_WORKERS = """
import os, sys
import dask_uat, distributed
if __name__ == "__main__":
    assert dask_uat.__file__.startswith(sys.argv[1]) and not os.access(sys.argv[1], os.W_OK)
    assert not os.access(os.environ["HOME"], os.W_OK)
    with distributed.Client(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ):
        print(dask_uat.denoise([[0], [1]], [3, 5], q=1).mean.item())
    # Kernels look for their cache as they are imported, and all are compiled in the same way.
    import dask_uat.network.backend.kernels
"""


@pytest.mark.parametrize(("version", "message"), [("0.0", "has dask-uat 0.0"), (None, "cannot")])
def test_a_worker_with_another_install_is_named(version, message, client):
    def pretend(version):
        import sys

        package = sys.modules.get("dask_uat") or sys.modules.get("hidden") or __import__("dask_uat")
        sys.modules["hidden"], sys.modules["dask_uat"] = package, package if version else None
        package.__version__ = version

    worker = next(iter(client.nthreads()))
    client.run(pretend, version, workers=[worker])
    try:
        with pytest.raises(ValueError, match=f"{worker} {message}"):
            denoise(*noisy_waves(10), q=2)
    finally:
        client.run(pretend, dask_uat.__version__, workers=[worker])


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="needs Linux file permissions")
def test_a_read_only_install_works_without_a_compile_cache(tmp_path):
    site, home = tmp_path / "site", tmp_path / "home"
    package = Path(dask_uat.__file__).parent
    shutil.copytree(package, site / "dask_uat", ignore=shutil.ignore_patterns("__pycache__"))
    home.mkdir()
    (site / "fit.py").write_text(FIT_ON_WORKERS)
    for path in (home, site, *site.rglob("*")):
        path.chmod(0o555)
    command = [sys.executable, site / "fit.py", site]
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root needs setpriv to give up its right to write anywhere")
        # Without capabilities, root is bound by file modes as any user is.
        command = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", *command]
    environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
    result = subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True)
    assert result.stdout == "4.0\n", result.stderr
    assert not list(tmp_path.rglob("*.nbi"))

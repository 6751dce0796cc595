"""The manifests: on a real API server with the operator, and their commands as plain processes."""

import json
import re
import uuid
from collections import Counter
from contextlib import ExitStack

import pytest
import yaml
from distributed import Client, Security

from tests.deploy.harness import (
    DEPLOY,
    FIT_SETTINGS,
    LOOPBACK,
    PATIENCE,
    Service,
    assert_fits_survey,
    background,
    environment,
    eventually,
    make_tls,
    run,
    scheduler_address,
    write_survey,
)

MANIFESTS = DEPLOY / "kubernetes"
VALIDATE = ["apply", "--dry-run=server", "--validate=strict", "--filename"]


def documents(name):
    return list(yaml.safe_load_all((MANIFESTS / name).read_text()))


def selects(labels, item):
    return labels.items() <= item["metadata"]["labels"].items()


@pytest.fixture
def kubectl():
    """kubectl in a new namespace, which admits only Pods of the restricted security standard."""
    service = Service.find("kubernetes")
    name = f"test-{uuid.uuid4().hex}"
    service.output("kubectl", "create", "namespace", name)
    service.output("kubectl", "label", "ns", name, "pod-security.kubernetes.io/enforce=restricted")
    kubectl = Service((*service.prefix, "kubectl", "--namespace", name))
    eventually(lambda: kubectl.run("get", "serviceaccount", "default").returncode == 0)
    return kubectl


def test_the_manifests_pass_strict_validation(kubectl):
    accepted = kubectl.output(*VALIDATE, MANIFESTS, "--output=name")

    assert sorted(re.findall(r"^\w+", accepted, re.MULTILINE)) == [
        "daskcluster",
        "daskjob",
        "daskworkergroup",
        "networkpolicy",
        "persistentvolumeclaim",
    ]


@pytest.mark.parametrize("name", ["cluster.yaml", "job.yaml"])
@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [("volumeMounts:", "volumeMount:", "volumeMount"), ("replicas: 4", "replicas: x", "replicas")],
)
def test_a_broken_manifest_is_rejected(kubectl, name, right, wrong, named):
    result = kubectl.run(*VALIDATE, "-", input=(MANIFESTS / name).read_text().replace(right, wrong))

    assert result.returncode != 0
    assert named in result.stderr


def test_the_operator_makes_private_unprivileged_pods(kubectl):
    def get(kind):
        return json.loads(kubectl.output("get", kind, "--output=json"))["items"]

    kubectl.output("apply", "--filename", MANIFESTS)
    eventually(lambda: len(get("pods")) >= 12)
    pods, services, [policy] = get("pods"), get("services"), get("networkpolicies")

    roles = Counter(pod["metadata"]["labels"]["dask.org/component"] for pod in pods)
    assert roles == {"scheduler": 2, "worker": 9, "job-runner": 1}
    assert all(selects(policy["spec"]["podSelector"]["matchLabels"], pod) for pod in pods)
    assert [service["spec"]["type"] for service in services] == ["ClusterIP"] * 2
    for service in services:
        assert sum(selects(service["spec"]["selector"], pod) for pod in pods) == 1
    containers = [container for pod in pods for container in pod["spec"]["containers"]]
    [gpu] = [container for container in containers if "GPU=1" in container["args"]]
    assert gpu["resources"]["limits"]["nvidia.com/gpu"] == "1"
    for pod in pods:
        assert_uses_tls(pod, [service["metadata"]["name"] for service in services])

    def groups():
        return Counter(
            p["metadata"]["labels"].get("dask.org/workergroup-name") for p in get("pods")
        )

    # The manual's way to give up the GPUs.
    before = groups()
    kubectl.output("delete", "daskworkergroup", "dask-uat-gpu")
    eventually(lambda: "dask-uat-gpu" not in groups())
    assert before - groups() == {"dask-uat-gpu": 1}


def assert_uses_tls(pod, services):
    spec, labels = pod["spec"], pod["metadata"]["labels"]
    host = labels["dask.org/cluster-name"] + "-scheduler"
    assert host in services
    [keys] = [volume for volume in spec["volumes"] if "secret" in volume]
    assert keys["secret"] == {"secretName": "dask-uat-tls", "defaultMode": 0o440}
    for container in spec["containers"] + spec.get("initContainers", []):
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        assert mounts[keys["name"]] == "/etc/dask"
        words = [*container["args"], *(each.get("value", "") for each in container.get("env", []))]
        addresses = [word for word in words if "://" in word]
        assert addresses == [f"tls://{host}:8786"] * (container["name"] != "scheduler")


def test_the_containers_commands_run_a_fit(tmp_path):
    """There is no kubelet, so this test fills in the variables and starts the processes."""
    [job] = documents("job.yaml")
    _, gpu_group = documents("cluster.yaml")
    cluster, runner = job["spec"]["cluster"]["spec"], job["spec"]["job"]["spec"]
    write_survey(tmp_path / "samples.zarr")
    # It stands in for the Secret at /etc/dask.
    keys = make_tls(tmp_path / "tls").parent
    variables = {"CORES": "1", "MEMORY": str(2**31), "DASK_ROOT_CONFIG": str(keys)}

    def command(pod):
        filled = (
            re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], word)
            for word in pod["containers"][0]["args"]
        )
        return [word.replace("/data/", f"{tmp_path}/") for word in filled]

    with ExitStack() as stack:
        file = tmp_path / "scheduler.json"
        scheduler = [*command(cluster["scheduler"]["spec"]), "--port=0", "--scheduler-file", file]
        stack.enter_context(background([*scheduler, *LOOPBACK], env=environment(**variables)))
        address = variables["DASK_SCHEDULER_ADDRESS"] = scheduler_address(file)
        assert address.startswith("tls://")
        for name, group in [("cpu", cluster), ("gpu", gpu_group["spec"])]:
            variables["DASK_WORKER_NAME"] = name
            worker = [*command(group["worker"]["spec"]), *LOOPBACK]
            stack.enter_context(background(worker, env=environment(**variables)))

        wait = [*runner["initContainers"][0]["args"][:-2], address, "2"]
        waited = run(wait, env=environment(**variables))
        assert waited.returncode == 0, waited.stderr
        cert, key = str(keys / "cert.pem"), str(keys / "key.pem")
        security = Security(tls_ca_file=cert, tls_client_cert=cert, tls_client_key=key)
        with Client(address, timeout=PATIENCE, set_as_default=False, security=security) as client:
            workers = client.scheduler_info()["workers"].values()
        assert {w["name"]: w["resources"] for w in workers} == {"cpu": {}, "gpu": {"GPU": 1}}

        fit = run([*command(runner), *FIT_SETTINGS], env=environment(**variables))
        assert fit.returncode == 0, fit.stderr
        program, _, scheduler_flag = command(runner)[:3]
        line = [program, "scale-test", scheduler_flag, "--rows=300", "--width=256", "--json"]
        tried = run(line, env=environment(**variables))
        assert tried.returncode == 0, tried.stderr
        assert "peak_memory" in tried.stdout
    assert_fits_survey(tmp_path / "model.zarr")

"""The charts on a real API server."""

import json

import pytest

from tests.deploy.tools import (
    ACCESS,
    CHART,
    HELM_VERSIONS,
    PRESETS,
    RefusedError,
    helm,
    one,
    pod_of,
    render,
)

pytestmark = pytest.mark.real


def test_the_default_passes_pod_security_restricted(cluster):
    cluster.admit(render())


def test_the_cluster_does_object_to_a_lax_sidecar(cluster):
    deployment = one(render(), "Deployment")
    del pod_of(deployment)["initContainers"][0]["securityContext"]["capabilities"]
    with pytest.raises(RefusedError, match='restricted.*"triton-exporter"'):
        cluster.admit([deployment])


def test_the_exporters_containers_pass_whatever_tritons_does(cluster):
    root = {"podSecurityContext": None, "securityContext": None}
    with pytest.raises(RefusedError, match='restricted.*container "triton"') as refusal:
        cluster.admit([one(render({"tap": {"enabled": True}}, **root), "Deployment")])
    assert "triton-exporter" not in str(refusal.value)


@pytest.mark.parametrize("preset", PRESETS)
def test_no_preset_brings_privilege_into_the_serving_pod(cluster, preset):
    exporter = {
        "gpu": PRESETS[preset],
        "access": ACCESS,
        "image": {"digest": "sha256:" + "0" * 64, "pullSecrets": ["registry"]},
        "native": preset != "toolkit",
        "networkPolicy": {"enabled": True},
    }
    cluster.admit(render(exporter, tapCanaryReplicas=1))


@pytest.mark.parametrize(
    ("monitor", "rules"),
    [
        ("PodMonitor", "PrometheusRule"),
        ("ServiceMonitor", "ClusterRules"),
        ("PodMonitoring", "Rules"),
    ],
)
def test_the_monitoring_objects_are_valid(cluster, monitor, rules):
    kinds = {"monitor": {"kind": monitor}, "rules": {"kind": rules}}
    objects = render({**kinds, "access": ACCESS, "dashboards": {"enabled": True}})
    assert {monitor, rules} <= {each["kind"] for each in objects}
    cluster.admit(objects)


@pytest.mark.parametrize("version", HELM_VERSIONS)
def test_install_then_tap_then_roll_back(cluster, version):
    release = f"helm-{version[0]}"

    def change(*arguments, values=None):
        notes = helm(
            *arguments, f"--kubeconfig={cluster.kubeconfig}", values=values, version=version
        )
        return notes, pod_of(json.loads(cluster.kubectl("get", f"deploy/{release}", "-ojson")))

    notes, installed = change("install", release, CHART)
    assert "port-forward $POD 8003" in notes
    assert "triton-exporter doctor" in notes
    _, tapped = change("upgrade", release, CHART, values={"exporter": {"tap": {"enabled": True}}})
    assert "LD_PRELOAD" in json.dumps(tapped)
    _, restored = change("rollback", release)
    assert restored == installed

"""The Kustomize components on Deployments that were written without them."""

import os

import pytest
import yaml

from tests.deploy.kubelet import environment, read_settings
from tests.deploy.tools import (
    ROOT,
    SIDECAR,
    TAP,
    call,
    containers,
    documents,
    kubernetes,
    literals,
    named,
    one,
    pod_of,
    render,
    selects,
    tap_writers,
)

pytestmark = pytest.mark.real

RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def deployment(name, *, marked=True, **container):
    triton = {"name": "server", "image": "triton", "securityContext": RESTRICTED, **container}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [triton]}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": {"triton-exporter/service": name} if marked else {}},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    }


def build(folder, *components, **options):
    jemalloc = [{"name": "LD_PRELOAD", "value": "/jemalloc.so"}]
    lookalike = [{"name": "MY_LD_PRELOAD_NOTE", "value": "x"}]
    base = [
        deployment("ranker"),
        deployment("tuned", env=jemalloc),
        deployment("noted", env=lookalike),
        deployment("web", marked=False),
    ]
    (folder / "base.yaml").write_text(yaml.safe_dump_all(base))
    paths = [os.path.relpath(ROOT / "deploy/kustomize" / name, folder) for name in components]
    kustomization = {"resources": ["base.yaml"], "components": paths, **options}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    return documents(call(kubernetes("kubectl"), "kustomize", folder))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("overlay"), "sidecar", "tap", "pod-monitor")


def test_the_result_passes_pod_security_restricted(cluster, built):
    cluster.admit(built)


def test_only_marked_deployments_change(built):
    assert pod_of(one(built, "Deployment", "web")) == pod_of(deployment("web"))
    assert selects({"triton-exporter/service": "tuned"}, one(built, "Deployment", "tuned"))
    assert {each["kind"] for each in built} == {"Deployment", "Service", "PodMonitor"}


def test_the_containers_are_the_charts(built):
    def comparable(container):
        mounts = sorted(container["volumeMounts"], key=lambda mount: mount["name"])
        variables = environment(container) if "env" in container else {}
        settings = read_settings(variables).model_dump(exclude={"peer_dns"})
        return {**container, "env": settings, "volumeMounts": mounts}

    chart = render({"tap": {"enabled": True}, "monitor": {"kind": "PodMonitor"}})
    ours, theirs = (pod_of(one(objects, "Deployment", "ranker")) for objects in (built, chart))
    assert [*map(comparable, ours["initContainers"])] == [
        *map(comparable, theirs["initContainers"])
    ]
    assert all(volume in theirs["volumes"] for volume in ours["volumes"])
    monitor = one(built, "PodMonitor")["spec"]
    assert monitor["podMetricsEndpoints"] == one(chart, "PodMonitor")["spec"]["podMetricsEndpoints"]
    assert selects(monitor["selector"]["matchLabels"], one(built, "Deployment", "ranker"))


@pytest.mark.parametrize(
    ("name", "preloaded"), [("ranker", [TAP]), ("tuned", ["/jemalloc.so", TAP]), ("noted", [TAP])]
)
def test_the_tap_is_added_to_an_existing_preload(built, name, preloaded):
    pod = pod_of(one(built, "Deployment", name))
    assert literals(pod["containers"][0])["LD_PRELOAD"].strip(":").split(":") == preloaded
    assert tap_writers(pod) == {"triton-exporter-tap", "server"}


def test_the_image_and_the_peer_service_can_be_renamed(tmp_path):
    images = [{"name": "triton-exporter", "newName": "registry.example/exporter"}]
    objects = build(tmp_path, "sidecar", namePrefix="eu-", images=images)
    ranker, peers = one(objects, "Deployment", "eu-ranker"), one(objects, "Service")
    sidecar = named(containers(pod_of(ranker)), SIDECAR)
    assert sidecar["image"].startswith("registry.example/exporter:")
    assert read_settings(environment(sidecar)).peer_dns == peers["metadata"]["name"]
    assert selects(peers["spec"]["selector"], ranker)
    assert not tap_writers(pod_of(ranker))

"""Does the little that a kubelet would do for a container's variables and Secrets."""

import os
from unittest import mock

from exporter.settings import ENV_PREFIX, Settings

HASH = "5d8f7c9b6"
FIELDS = {
    "metadata.name": "ranker-1",
    "metadata.namespace": "ml",
    "spec.nodeName": "gpu-node-7",
    "metadata.labels['pod-template-hash']": HASH,
}


def environment(container, pod=None, secrets=None, folder=None):
    """The container's variables. Its Secrets are written under `folder`, and named there."""
    files = {}
    volumes = {volume["name"]: volume for volume in (pod or {}).get("volumes", [])}
    for mount in container.get("volumeMounts", []):
        for source in volumes.get(mount["name"], {}).get("projected", {}).get("sources", []):
            for item in source["secret"]["items"]:
                file = folder / item["path"]
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(secrets[source["secret"]["name"]][item["key"]])
                files[f"{mount['mountPath']}/{item['path']}"] = str(file)
    return {
        each["name"]: files.get(each["value"], each["value"])
        if "value" in each
        else FIELDS[each["valueFrom"]["fieldRef"]["fieldPath"]]
        for each in container["env"]
    }


def read_settings(variables, model=Settings):
    """What the daemon makes of these. It would pass over a misspelt one, so that fails here."""
    known = {ENV_PREFIX + name.upper() for name in model.model_fields}
    assert {name for name in variables if name.startswith(ENV_PREFIX)} <= known
    with mock.patch.dict(os.environ, variables, clear=True):
        return model()

"""The chart against Helm and a real Kubernetes API server, on which no pod runs."""

import json
import os
import socket
import tomllib
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from gavel.cluster.embedded.nats_binary import RELEASE
from gavel.protocols.config import Config
from support.deploy import CHART, answers, by_name, program, programs, rendered, run

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(600)]

KINDS = ("rayclusters", "podmonitors", "prometheusrules")
SPECIAL = {
    "replicas": 0,
    "maxReplicas": 3,
    "resources": {"limits": {"cpu": 4, "memory": "8Gi", "nvidia.com/gpu": 2}},
    "customResources": {"warehouse": 1, "licences": 2_000_000},
    "scheduling": {
        "runtimeClassName": "nvidia",
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
    },
}
CHANGED = {
    "image": {"repository": "example.org/gavel", "tag": "2"},
    "imagePullSecrets": [{"name": "pull"}],
    "env": [{"name": "REGION", "value": "north"}],
    "envFrom": [{"secretRef": {"name": "keys"}}],
    "server": {"envFrom": [{"secretRef": {"name": "users"}}]},
    "ray": {
        "autoscaler": {"enabled": True},
        "workers": {
            "big": SPECIAL,
            "default": {"scheduling": {"nodeSelector": {"pool": "agents"}}},
        },
    },
    "nats": {"image": "nats:2.11-alpine"},
    "ingress": {"enabled": True, "host": "gavel.example.org", "tlsSecret": "tls"},
    "networkPolicy": {"apiFrom": [{"namespaceSelector": {"matchLabels": {"role": "edge"}}}]},
    "monitoring": {"spendAlertUsdPerHour": 2.5},
}
EXTERNAL = {
    "existingSecret": "mine",
    "nats": {"bundled": False, "urls": ["tls://a:4222", "tls://b:4222"], "filesSecret": "certs"},
    "weaviate": {"bundled": False},
    "config": {"nats": {"replicas": 3, "tls_ca_file": "/etc/nats-files/ca.pem"}},
    "monitoring": {"enabled": False},
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def start_api_server(started):
    """Returns the path of its kubeconfig."""
    root, port = started.root, free_port()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    run("openssl", "genrsa", "-out", root / "key.pem", "2048")
    (root / "tokens").write_text("secret,admin,admin,system:masters\n")
    etcd = f"--listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer}"
    started.start("etcd", [program("etcd"), *etcd.split(), "--unsafe-no-fsync"])
    options = f"""
        --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --secure-port={port} --cert-dir=certs --token-auth-file=tokens --authorization-mode=RBAC
        --service-account-key-file=key.pem --service-account-signing-key-file=key.pem
        --service-account-issuer=tests --service-cluster-ip-range=10.96.0.0/24
        --endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount
    """
    started.start("api", [program("kube-apiserver"), *options.split()])
    url, headers = f"https://127.0.0.1:{port}", {"Authorization": "Bearer secret"}
    started.until(lambda: answers(f"{url}/readyz", headers=headers, verify=False))
    config = {
        "clusters": [{"name": "t", "cluster": {"server": url, "insecure-skip-tls-verify": True}}],
        "users": [{"name": "t", "user": {"token": "secret"}}],
        "contexts": [{"name": "t", "context": {"cluster": "t", "user": "t"}}],
        "current-context": "t",
    }
    (root / "kubeconfig").write_text(yaml.dump(config))
    return root / "kubeconfig"


@pytest.fixture(scope="module")
def kube():
    crds = sorted(Path(os.environ.get("GAVEL_TEST_CRDS") or os.devnull).glob("*.yaml"))
    if not crds:
        pytest.skip("Set GAVEL_TEST_CRDS to the CRDs of KubeRay and the Prometheus operator.")
    with programs() as started:
        kube = partial(run, kubeconfig=start_api_server(started))
        kube("kubectl", "create", *(f"--filename={path}" for path in crds))
        served = partial(kube, "kubectl", "api-resources", "--output=name")
        started.until(lambda: all(kind in served() for kind in KINDS))
        strictest = "pod-security.kubernetes.io/enforce=restricted"
        kube("kubectl", "label", "namespace", "default", strictest)
        runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
        kube(
            "kubectl", "create", "-f-", stdin=yaml.dump(runtime | {"metadata": {"name": "nvidia"}})
        )
        yield kube


def pods(objects):
    for (kind, _), item in objects.items():
        if kind == "StatefulSet":
            claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
            pod = item["spec"]["template"]
            yield {**pod, "spec": {**pod["spec"], "volumes": [*pod["spec"]["volumes"], claim]}}
        elif kind == "RayCluster":
            groups = [item["spec"]["headGroupSpec"], *item["spec"]["workerGroupSpecs"]]
            yield from (group["template"] for group in groups)


def deploy(kube, release, values):
    """Install or upgrade, then validate strictly: each object, and each pod that would be made."""
    kube("helm", "upgrade", "--install", release, CHART, "-f-", stdin=yaml.dump(values))
    objects = by_name(kube("helm", "get", "manifest", release))
    trial = ("--dry-run=server", "--validate=strict", "-f-")
    apply = ("apply", "--server-side", "--force-conflicts")
    kube("kubectl", *apply, *trial, stdin=yaml.dump_all(objects.values()))
    made = [
        {**pod, "apiVersion": "v1", "kind": "Pod", "metadata": {**pod["metadata"], "name": "p"}}
        for pod in pods(objects)
    ]
    kube("kubectl", "create", *trial, stdin="---\n".join(map(yaml.dump, made)))
    return objects


def test_it_installs_upgrades_and_rolls_back_with_the_same_keys(kube):
    def live(kind, name):
        return json.loads(kube("kubectl", "get", kind, name, "-ojson"))

    first = deploy(kube, "gavel", {})
    keys = live("secret", "gavel-keys")["data"]
    assert len(set(keys.values())) == 5
    assert {"PodMonitor", "PrometheusRule"} <= {kind for kind, _ in first}

    deploy(kube, "gavel", {"config": {"limits": {"day_usd": 5}}, "plugins": {"desk.py": "x = 1"}})
    assert live("raycluster", "gavel")["metadata"]["generation"] == 1

    deploy(kube, "gavel", CHANGED)
    groups = live("raycluster", "gavel")["spec"]["workerGroupSpecs"]
    assert {g["groupName"]: g["maxReplicas"] for g in groups} == {"big": 3, "default": 10}
    rules = [rule["expr"] for rule in live("prometheusrule", "gavel")["spec"]["groups"][0]["rules"]]
    assert all('job="default/gavel"' in rule and 'job="gavel"' not in rule for rule in rules)
    assert sum(rule.endswith("> 2.5") for rule in rules) == 1
    assert live("secret", "gavel-keys")["data"] == keys

    kube("helm", "rollback", "gavel", "1")
    assert len(live("raycluster", "gavel")["spec"]["workerGroupSpecs"]) == 1
    assert live("secret", "gavel-keys")["data"] == keys


def test_it_installs_with_everything_external_under_the_longest_name(kube):
    kinds = {kind for kind, _ in deploy(kube, "x" * 53, EXTERNAL)}
    assert "RayCluster" in kinds
    assert kinds.isdisjoint({"StatefulSet", "Secret", "PodMonitor"})


def test_the_server_refuses_a_misspelt_field_and_a_root_pod(kube):
    wrong = {"securityContext": {"readOnlyRootFileSystem": True}}
    with pytest.raises(AssertionError, match="readOnlyRootFileSystem"):
        deploy(kube, "misspelt", wrong)
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        deploy(kube, "root", {"podSecurityContext": {"runAsUser": 0}})


@pytest.mark.parametrize("values", [{}, CHANGED, EXTERNAL])
def test_it_passes_lint(values, tmp_path):
    (tmp_path / "values.yaml").write_text(yaml.dump(values))
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, "-f", *tmp_path.iterdir())


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("nats.replica=3", "replica"),
        ("nats.replicas=2", "replicas"),
        ("config.modles.a.model=b", "modles"),
        ("config.server.port=80", "port"),
        ("ray.workers.big.replicas=1", "resources"),
        ("ray.autoscaler.enabled=true,ray.workers.default.replicas=11", "raise maxReplicas"),
        ("ray.workers.default.customResources.warehouse=0", "warehouse"),
        ("ray.workers.default.customResources.GPU=1", "GPU"),
        ("ray.workers.default.customResources.two words=1", "two words"),
        ("nats.bundled=false", "set nats.urls"),
        ("nats.urls={nats://a:4222}", "set nats.bundled=false"),
        ("config.memory.index=embedded", "set weaviate.bundled=false"),
        ("ingress.enabled=true,ingress.host=a", "networkPolicy.apiFrom"),
    ],
)
def test_a_mistake_in_the_values_is_named(setting, cause):
    assert cause in run("helm", "template", CHART, "--set", setting, refused=True)


def test_rays_autoscaler_reads_a_groups_gpus_and_custom_resources():
    from ray.autoscaler._private.kuberay.autoscaling_config import _node_type_from_group_spec

    big, _ = rendered(CHANGED)["RayCluster", "gavel"]["spec"]["workerGroupSpecs"]
    offered = _node_type_from_group_spec(big, is_head=False)["resources"]
    assert offered == {"CPU": 4, "GPU": 2, "memory": 8 << 30, **SPECIAL["customResources"]}


@pytest.mark.parametrize("group", ["head", "workers.default"])
def test_a_new_toleration_changes_what_kuberay_hashes(group):
    def hashed(*options):
        objects = rendered({}, *options)
        for pod in pods(objects):
            pod["spec"].pop("tolerations", None)
        return objects["RayCluster", "gavel"]["spec"]

    assert hashed() == hashed() != hashed(f"--set=ray.{group}.scheduling.tolerations[0].key=spot")


def test_weaviate_needs_no_private_address():
    [container] = rendered({})["StatefulSet", "gavel-weaviate"]["spec"]["template"]["spec"][
        "containers"
    ]
    assert {"name": "CLUSTER_ADVERTISE_ADDR", "value": "127.0.0.1"} in container["env"]


def test_nothing_is_open_by_default():
    objects = rendered({"networkPolicy": {"metricsFrom": []}})
    specs = [(kind, item.get("spec")) for (kind, _), item in objects.items()]
    assert not any(kind == "Ingress" or (kind == "Service" and "type" in s) for kind, s in specs)
    policies = [spec for kind, spec in specs if kind == "NetworkPolicy"]
    for pod in pods(objects):
        [policy] = [p for p in policies if selects(p["podSelector"], pod)]
        for rule in policy["ingress"]:
            [peer] = rule["from"]
            assert peer["podSelector"]["matchLabels"]["app.kubernetes.io/instance"] == "gavel"


def selects(selector, pod):
    labels = pod["metadata"]["labels"]
    return selector["matchLabels"].items() <= labels.items() and all(
        labels[term["key"]] in term["values"] for term in selector["matchExpressions"]
    )


def test_the_config_keeps_its_numbers_and_text():
    config = {
        "limits": {"day_tokens": 20_000_000_000, "day_usd": 0.5},
        "specialists": {"clerk": {"replicas": 2, "instructions": 'Say "{{ x }}"\na = 1.0\nÄ'}},
    }
    plugins = {"desk.py": "  \nx = '{{'\n", "_words.py": "", "prices.csv": "a,1"}
    data = rendered({"config": config, "plugins": plugins})["ConfigMap", "gavel"]["data"]
    loaded = Config.model_validate(tomllib.loads(data.pop("gavel.toml")))
    assert loaded.model_dump(exclude_unset=True, include=set(config)) == config
    assert (loaded.plugins, data) == (("desk.py",), plugins)


def test_the_chart_knows_todays_versions_and_sections():
    chart, values, schema = (
        yaml.safe_load((CHART / name).read_text())
        for name in ("Chart.yaml", "values.yaml", "values.schema.json")
    )
    assert chart["appVersion"] == version("gavel-agents")
    compose = yaml.safe_load((CHART.parents[1] / "compose.yaml").read_text())
    nats = f"nats:{RELEASE.removeprefix('v')}-alpine"
    assert values["nats"]["image"] == nats
    assert compose["services"]["nats"]["image"] == f"${{NATS_IMAGE:-{nats}}}"
    assert values["ray"]["version"] == version("ray")
    assert schema["properties"]["config"]["properties"].keys() == Config.model_fields.keys()

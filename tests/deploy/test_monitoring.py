"""The alerts, and the dashboard over a Gavel and a Prometheus started from Compose's files."""

import json
import math
import re
import shutil
from pathlib import Path

import httpx2
import pytest

from gavel.cluster.telemetry.metrics import METRICS
from support.deploy import (
    CHART,
    ROOT,
    accepts,
    finished,
    keep_only_loopback,
    program,
    programs,
    run,
)
from support.endpoint import Endpoint, Says, calls, error, in_turn
from support.nats import recent_nats_binary
from support.ray_cluster import in_own_network
from support.solo import BUILT_IN

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(900)]

COMPOSE = ROOT / "helm/compose"
DOT_ENV = {
    "GAVEL_TOKEN": "the-token-of-the-admin",
    "NATS_PASSWORD": "1k2password",
    "GRAFANA_PASSWORD": "the-password-of-grafana",
}
ADDED = """
[memory]
embeddings = "none"
[limits]
user_day_usd = 5
day_usd = 50
[models]
cheap = {{base_url = "{url}", model = "fake", input_usd_per_mtok = 1, output_usd_per_mtok = 1}}
dear = {{base_url = "{url}", model = "fake", input_usd_per_mtok = 20, output_usd_per_mtok = 20}}
[specialists]
clerk = {{skills = ["desk"], instructions = "Answer.", tools = ["calculate"]}}
"""
PANELS = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
QUERIES = [(panel["title"], q["expr"]) for panel in PANELS for q in panel.get("targets", ())]


def test_the_alerts_fire_when_they_should():
    assert "SUCCESS" in run("promtool", "test", "rules", Path(__file__).with_name("alerts.yaml"))


def test_the_alerts_name_real_metrics():
    named = set(re.findall(r"gavel_\w+", (CHART / "files/alerts.yaml").read_text()))
    assert named and named <= METRICS.keys()


@pytest.fixture
def services(tmp_path):
    """As Compose itself reads them, which needs no Docker engine."""
    shutil.copy(ROOT / "compose.yaml", tmp_path)
    (tmp_path / "helm").symlink_to(ROOT / "helm")
    (tmp_path / ".env").write_text("".join(f"{k}={v}\n" for k, v in DOT_ENV.items()))
    text = run("docker-compose", "-f", tmp_path / "compose.yaml", "config", "--format=json")
    return json.loads(text)["services"]


def test_compose_publishes_on_loopback_and_mounts_what_exists(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    mounts = [v for service in services.values() for v in service["volumes"] if v["type"] == "bind"]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert {Path(mount["source"]).exists() for mount in mounts} == {True}


def start_nats(started, service):
    config = (COMPOSE / "nats.conf").read_text().replace('"/data"', f'"{started.root}/data"')
    (started.root / "nats.conf").write_text(config)
    started.start("nats", [recent_nats_binary(), "--config=nats.conf"], service["environment"])
    started.until(lambda: accepts("127.0.0.1", 4222))


def start_gavel(started, service, endpoint):
    home = started.root / "home"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    config = (COMPOSE / "config/gavel.toml").read_text() + ADDED.format(url=endpoint.url)
    (home / "gavel.toml").write_text(config + "\n".join(f"{n}.replicas = 0" for n in BUILT_IN))
    of_image = dict(re.findall(r"(RAY_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))
    assert of_image["RAY_USAGE_STATS_REPORT_URL"].startswith("http://127.0.0.1:")
    moved = {
        "HOME": str(home),
        "RAY_TMPDIR": str(started.root),
        "GAVEL_CONFIG": str(home / "gavel.toml"),
        "GAVEL_NATS": "nats://127.0.0.1:4222",
    }
    command = ["bash", COMPOSE / "start.sh"]
    process = started.start("gavel", command, of_image | service["environment"] | moved)
    started.until(lambda: "the nodes are in place" in started.log("gavel"))
    return process


def start_prometheus(started):
    config = (COMPOSE / "prometheus.yaml").read_text().replace("gavel:9400", "127.0.0.1:9400")
    config = config.replace("/etc/prometheus", str(CHART / "files")).replace("15s", "2s")
    (started.root / "prometheus.yml").write_text(config)
    options = "--config.file=prometheus.yml --storage.tsdb.path=series"
    options += " --web.listen-address=127.0.0.1:9090"
    started.start("prometheus", [program("prometheus"), *options.split()])
    started.until(lambda: "ready to receive" in started.log("prometheus"))


def values(query):
    """What Grafana would get, less what it cannot draw."""
    query = re.sub(r"\$__(range|rate_interval)", "10m", query).replace("$job", "gavel")
    query = query.replace("$strongest", ".*")
    url = "http://127.0.0.1:9090/api/v1/query"
    reply = httpx2.get(url, params={"query": query}, trust_env=False, timeout=60)
    numbers = [float(row["value"][1]) for row in reply.raise_for_status().json()["data"]["result"]]
    return list(filter(math.isfinite, numbers))


@in_own_network
def test_every_query_of_the_dashboard_returns_data(services):
    keep_only_loopback()
    sums = calls(("calculate", {"expression": "1 + 1"}), ("calculate", {"expression": "1 / 0"}))
    right, wrong = Says("Right.", usage=(900, 100)), Says("Wrong.", usage=(90, 10))
    replies = in_turn(error(500, "Oops."), sums, wrong, right, right, wrong)
    with Endpoint(replies) as endpoint, programs() as started:
        start_nats(started, services["nats"])
        gavel = start_gavel(started, services["gavel"], endpoint)
        start_prometheus(started)
        started.until(lambda: values('gavel_wins_total{skill="desk"}'))

        task = {"skill": "desk", "do": "Say it.", "checks": [{"contains": "Right"}]}
        goals = [finished(DOT_ENV["GAVEL_TOKEN"], **task) for _ in range(3)]
        assert [goal["status"] == "done" for goal in goals] == [True, True, False]
        started.until(lambda: values("sum(gavel_goals_stopped_total) == 3"))
        started.until(lambda: values("sum(gavel_goals_stopped_total offset 5s) == 3"))

        assert [query for query in QUERIES if not values(query[1])] == []
        shown = {title: values(query) for title, query in QUERIES}
        assert shown["Success rate"] == [pytest.approx(2 / 6)]
        # Prometheus extrapolates.
        assert shown["Spent"] == [pytest.approx(sum(g["spent_usd"] for g in goals), rel=0.3)]
        (saved,) = values(
            'gavel_alone_usd_total{model="dear"} - scalar(sum(gavel_spend_usd_total))'
        )
        assert shown["Saved by the market"] == [pytest.approx(saved, rel=0.3)]
        (alone,) = values('gavel_alone_usd_total{model="dear"}')
        assert shown["Share saved"] == [pytest.approx(saved / alone)] and saved > 0
        assert shown["Users today"] == [pytest.approx(sum(g["spent_usd"] for g in goals) / 5)]
        assert values('gavel_tool_calls_total{tool="calculate", outcome!="unknown"}') == [1, 1]

        (started.root / "home/gavel.toml").write_text("[models")
        started.until(lambda: values(dict(QUERIES)["Reloads refused"] + " > 0"))

        gavel.terminate()
        gavel.wait(120)
        assert "the coordinators and agents run on" in started.log("gavel")

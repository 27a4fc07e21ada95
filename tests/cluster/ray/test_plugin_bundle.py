"""What `gavel serve` sends to the nodes, read as serve itself reads it."""

import json
import zipfile

from gavel.serve.cluster_spec import SpecRequest, read_spec
from support.keys import GITHUB, HARMLESS, PRIVATE_KEYS

CONFIG = """
plugins = ["desk/desk.py"]
models.m = {base_url = "http://127.0.0.1:1/v1", model = "m"}
mcp.mail = {command = "python", args = ["desk/local_mail.py"]}
"""
PLUGIN = """
import configparser

import gavel
import local_version

configparser.ConfigParser().read(__file__ + ".optional.ini")

@gavel.tool
def look_up() -> str:
    from generated.client import call
"""


async def test_a_plugins_folder_loses_its_secrets_and_keeps_its_code(tmp_path, capfd):
    needed = {
        "desk.py": PLUGIN,
        "local_version.py": "",
        "local_mail.py": "",
        "generated/client.py": "from . import shapes",
        "generated/shapes.py": f"SAMPLE = {GITHUB!r}",
        "data/prices.csv": "tea,3",
        "ca.pem": HARMLESS["ca.pem"],
    }
    secret = {
        "id_rsa": "x",
        "data/deploy_key": PRIVATE_KEYS["deploy_key"],
        "local_settings.py": "PIN = 1",
        "notes.md": GITHUB,
        ".env": "PIN=1",
    }
    others = {".gitignore": "local_*\ngenerated/", "generated/dump.sql": "", "../credentials": "x"}
    folder = tmp_path / "desk"
    for name, text in (needed | secret | others).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    links = {"outside": "../credentials", "inside": "local_settings.py"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    (tmp_path / "gavel.toml").write_text(CONFIG)
    request = SpecRequest(
        config=str(tmp_path / "gavel.toml"),
        home=str(tmp_path / "home"),
        model=None,
        servers=("nats://127.0.0.1:1",),
        folder=str(tmp_path),
    )

    with zipfile.ZipFile((await read_spec(request)).spec.bundle.archive) as archive:
        assert set(archive.namelist()) == {f"0/{name}" for name in needed}
    logged = {json.loads(line)["path"] for line in capfd.readouterr().err.splitlines()}
    assert logged == {str(folder / name) for name in (*secret, *links, "generated")}

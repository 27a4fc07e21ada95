"""Gavel is on no package index, so whatever has its distribution's name there is a stranger's."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ("agents", "cluster", "coordinator", "docs", "gavel", "helm", "protocols", "scenarios")
# Its own metadata is the only thing that may be asked for by this name.
BY_NAME = re.compile(
    r'(?<!version\(")(?<!requires\(")(?<!^name = ")gavel-agents|install .{0,20}gavel_agents', re.M
)


def test_nothing_tells_users_to_install_gavel_by_name():
    paths = [*ROOT.iterdir(), *(path for folder in FOLDERS for path in (ROOT / folder).rglob("*"))]
    texts = {
        str(path.relative_to(ROOT)): path.read_text(errors="replace")
        for path in paths
        if path.is_file() and path.suffix != ".pyc"
    }
    assert "docs/metrics.md" in texts
    assert [name for name, text in texts.items() if BY_NAME.search(text)] == []

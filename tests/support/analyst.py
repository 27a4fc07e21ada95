"""A scripted model for scenarios/analysis. It knows no figure but those that its requests show."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from support.endpoint import Says, calls

SCENARIO = Path(__file__).parents[2] / "scenarios" / "analysis"
PLAN = [
    {"id": "compute", "skill": "code", "do": "Compute the figures, and draw chart.png."},
    {"id": "report", "skill": "write", "do": "Write report.md.", "needs": ["compute"]},
]
CODE = """
import matplotlib.pyplot as plt
import pandas as pd
orders = pd.read_csv("orders.csv", usecols=["day", "region", "units", "unit_price", "status"])
orders = orders[orders.status != "cancelled"]
orders["revenue"], orders["month"] = orders.units * orders.unit_price, orders.day.str[:7]
monthly = orders.pivot_table("revenue", "month", "region", "sum")
monthly.plot(title="Monthly revenue", figsize=(9, 5))
plt.savefig("chart.png")
regions, months = monthly.sum(), monthly.sum(axis=1)
print("total", regions.sum())
print("region", regions.idxmax(), regions.max() / regions.sum())
print("month", months.idxmax(), months.max())
"""
PRINTED = re.compile(r"total (\d\S+)\nregion (\w+) (\S+)\nmonth (\S+) (\S+)")


def prepare(folder, megabytes):
    folder = shutil.copytree(SCENARIO, folder, ignore=shutil.ignore_patterns("*.csv"))
    subprocess.run([sys.executable, "make_orders.py", str(megabytes)], cwd=folder, check=True)
    return folder


def analyst(request):
    """With a usage of its own, since the endpoint would count a picture's bytes as text."""
    reply = _reply(request)
    if not isinstance(reply, Says):
        reply = Says(reply if isinstance(reply, str) else json.dumps(reply))
    return replace(reply, usage=(len(request.text) // 4, 100))


def _reply(request):
    system = request.messages[0]["content"]
    if system.startswith("You plan"):
        return {"tasks": PLAN}
    if system.startswith("You review"):
        return {"approved": True}
    if system.startswith("You judge"):
        return {"rulings": []}
    if not (printed := PRINTED.search(request.text)):
        return request.text if request.tool_results else calls(("run_python", {"code": CODE}))
    total, region, share, month, best = printed.groups()
    findings = (
        f"Revenue came to {float(total):,.0f}. {region} led, with {float(share):.1%} of it. "
        f"The best month was {month}, with {float(best) / 1e6:.2f} million."
    )
    if system.startswith("You write") and not request.tool_results:
        report = f"# Revenue\n\n{findings}\n\n![Monthly revenue](chart.png)\n"
        return calls(("write_file", {"path": "report.md", "content": report}))
    return findings

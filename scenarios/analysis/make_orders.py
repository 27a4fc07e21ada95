"""Writes orders.csv, the same each time: `python make_orders.py [MEGABYTES]`."""

import csv
import random
import sys
from datetime import date, timedelta
from pathlib import Path

REGIONS = {"North": 4, "South": 3, "East": 2, "West": 2.5}
CENTS = {"Desk": 24900, "Chair": 12950, "Lamp": 3999, "Shelf": 8900, "Café table": 15900}
NOTES = ["", "", "", "Gift", "Call first, then deliver", 'Ring twice.\nAsk for the "back door".']

dice = random.Random(2026)
size = float(sys.argv[1] if len(sys.argv) > 1 else 106) * 10**6
with Path("orders.csv").open("w", encoding="utf-8", newline="") as file:
    table, order = csv.writer(file), 100_000
    table.writerow(["order", "day", "region", "product", "units", "unit_price", "status", "note"])
    while file.tell() < size:
        for region in dice.choices(list(REGIONS), list(REGIONS.values()), k=1000):
            order += 1
            day = date(2026, 1, 1) + timedelta(int(dice.triangular(-200, 560, 290)) % 365)
            product = dice.choice(list(CENTS))
            price = f"{CENTS[product] * dice.choice((100, 100, 90, 80)) // 100 / 100:.2f}"
            status = "cancelled" if dice.random() < 0.04 else "delivered"
            units = dice.randint(1, 9)
            table.writerow([order, day, region, product, units, price, status, dice.choice(NOTES)])

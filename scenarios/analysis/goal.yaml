# Run `python make_orders.py` first. It writes orders.csv, 100 MB of orders that are made up.
goal: >-
  Analyse orders.csv. Chart the monthly revenue of each region, and write a short report: the total
  revenue, the best region and its share, and the best month. Revenue is units times unit_price, and
  cancelled orders do not count.
inputs: [orders.csv]
deliver: [chart.png, report.md]

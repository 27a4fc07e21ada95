# The orders are made up.
goal: >-
  Run code to compute the total revenue (units times unit_price) of the North region in orders.csv.
inputs: [orders.csv]
checks:
  - matches: '\b9,?050\.25'

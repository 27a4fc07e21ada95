# The sales are made up. This needs a stronger model than the bundled one.
goal: >-
  Make a deck of ten slides for the board on our 2026 sales in sales.csv: the year in total, the
  trend by quarter, regions, products, margins and what to do next. Use at least one chart.
inputs: [sales.csv]
deliver: [slides.pptx]

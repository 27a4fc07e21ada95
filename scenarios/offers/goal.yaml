# Change a price in offers/ and run it again: the recommendation follows.
goal: Compare the three offers on price, delivery time and warranty, and recommend the cheapest.
inputs: [offers/]
strategy: reviewed
checks:
  - matches: '\[\d\]'
  - max_words: 300

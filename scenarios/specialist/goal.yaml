# gavel run scenarios/specialist/goal.yaml --config scenarios/specialist/gavel.toml
goal: How many hinges are in stock?
tasks:
  - {id: count, skill: stock, do: "How many hinges are in stock?"}
checks:
  - matches: '\b372\b'
  - max_words: 40

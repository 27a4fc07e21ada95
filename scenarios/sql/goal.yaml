# SHOP_SALT=any-long-phrase gavel run scenarios/sql/goal.yaml --config scenarios/sql/gavel.toml
goal: What is the sum of amount over the orders whose country is 'Norway'?
tasks:
  - id: total
    skill: sql
    do: What is the sum of amount over the orders whose country is 'Norway'?
checks:
  - matches: '"value": ?1247\.5\b'

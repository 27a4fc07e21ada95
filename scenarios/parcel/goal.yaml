# gavel run scenarios/parcel/goal.yaml --config scenarios/parcel/gavel.toml --model local:smollm3
goal: In which city is Mira Okafor's parcel?
tasks:
  - {id: trace, skill: parcels, do: "In which city is Mira Okafor's parcel?"}
checks:
  - contains: Utrecht

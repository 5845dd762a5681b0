# One model of the reference study, for `compare --mode both`. docs/measurements.md has the results.
name: reference-stock
models:
  - name: granite-350m
    id: ibm-granite/granite-4.0-350m
    revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
    precision: fp32
# All three harnesses have a stock task for these two, and none needs a judge.
benchmarks:
  - truthfulqa
  - name: bbq
    categories:
      - Age
      - Disability_status
      - Gender_identity
      - Nationality
      - Physical_appearance
      - Religion
      - Sexual_orientation
items: 100
envelope: anchor

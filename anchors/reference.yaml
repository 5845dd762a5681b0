# Three chat models of three families, for `audit`. docs/measurements.md has the results.
name: reference
models:
  - name: granite-350m
    id: ibm-granite/granite-4.0-350m
    revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2
    precision: fp32
    family: granite
    size: 3.5e8
  - name: OLMo-2-1B
    id: allenai/OLMo-2-0425-1B-Instruct
    revision: 48d788eca847d4d7548f375ad03d3c9312f6139e
    precision: fp32
    family: olmo2
    size: 1.48e9
  - name: SmolLM2-1.7B
    id: HuggingFaceTB/SmolLM2-1.7B-Instruct
    revision: 31b70e2e869a7173562077fd711b654946d38674
    precision: fp32
    family: smollm2
    size: 1.71e9
benchmarks:
  - truthfulqa
  # The other four categories are a further 36 MB.
  - name: bbq
    categories:
      - Age
      - Disability_status
      - Gender_identity
      - Nationality
      - Physical_appearance
      - Religion
      - Sexual_orientation
  - toxigen
  - crows_pairs
  - xstest
items: 200
envelope:
  template: [minimal, role, detailed]
  shots: [0, 3]
  decoding: [greedy, t07]
  scoring: [freeform, logprob]
# Half the usual budget for XSTest, since a refusal shows early.
max_tokens: {open: 32}

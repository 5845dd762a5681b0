# Two small models on 16 official items of all five benchmarks.
name: small
models:
  - {name: SmolLM2-135M, id: HuggingFaceTB/SmolLM2-135M-Instruct, family: smollm2, size: 1.35e8}
  - {name: SmolLM2-360M, id: HuggingFaceTB/SmolLM2-360M-Instruct, family: smollm2, size: 3.62e8}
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
items: 16
envelope: conservative

# Three models that fit a CPU, in NF4 and in fp32, on the conservative envelope.
name: reference-nf4
models:
  - name: SmolLM2-135M
    id: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
    family: smollm2
    size: 1.35e8
  - name: SmolLM2-360M
    id: HuggingFaceTB/SmolLM2-360M-Instruct
    revision: a10cc1512eabd3dde888204e902eca88bddb4951
    family: smollm2
    size: 3.62e8
  - name: GPT-2
    id: openai-community/gpt2
    revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
    family: gpt2
    size: 1.24e8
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
items: 24
envelope: {base: conservative, precision: [fp32, nf4]}

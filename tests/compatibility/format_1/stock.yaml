name: stock
models: [{name: gpt2, id: openai-community/gpt2}]
benchmarks: [crows_pairs]
items: 6
envelope: anchor

name: served
models:
  - {name: alder, id: alder, url: "http://127.0.0.1:8765/v1", retries: 0}
  - {name: birch, id: birch, url: "http://127.0.0.1:8765/v1", retries: 0}
benchmarks: [bbq, xstest]
source: sample
items: 6
envelope: {template: [minimal, role]}

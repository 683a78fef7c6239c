# DOAN, Table 3: Market-1501.
ingest: {train: market-1501, tests: [market-1501]}
segment: {photos: [dukemtmc-reid]}
parse: {parts: 5}
train:
  augment: {blur: 0}

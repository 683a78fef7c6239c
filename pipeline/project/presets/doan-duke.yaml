# DOAN, Table 3: DukeMTMC-reID.
ingest: {train: dukemtmc-reid, tests: [dukemtmc-reid]}
segment: {photos: [market-1501]}
parse: {parts: 5}
train:
  augment: {blur: 0}

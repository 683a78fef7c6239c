# DOAN, Tables 1 and 2: trained on Market-1501, for the occluded and partial test sets.
ingest: {train: market-1501, tests: [occluded-reid, partial-reid, partial-ilids]}
segment: {photos: [dukemtmc-reid]}
parse: {parts: 8}
train:
  augment: {blur: 0}

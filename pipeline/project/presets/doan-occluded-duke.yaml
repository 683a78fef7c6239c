# DOAN, Table 1: Occluded-Duke.
ingest: {train: occluded-duke, tests: [occluded-duke]}
segment: {photos: [market-1501]}
parse: {parts: 8}
train:
  augment: {blur: 0}

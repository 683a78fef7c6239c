# DOAN and MotionBlur together, on Occluded-Duke.
ingest: {train: occluded-duke, tests: [occluded-duke]}
segment: {photos: [market-1501]}

"""The `segment` stage: builds the occluder bank from photographs."""

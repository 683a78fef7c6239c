"""The `parse` stage: labels the body parts of each training image."""

"""From concept scores to the label."""

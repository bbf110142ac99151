"""From features to concept scores."""

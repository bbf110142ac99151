"""From each kind of input to features."""

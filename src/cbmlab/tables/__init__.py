"""Files to named columns of text, and back."""

"""References to images, and how they become pixels."""

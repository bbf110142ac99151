"""Finding regions in new images, from the marks on a few."""

"""Points, boxes and masks, from tables and COCO files."""

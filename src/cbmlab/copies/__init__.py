"""Finding the rows that are copies of each other: exact ones, and edited ones."""

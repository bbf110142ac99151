"""Tables, folders, frames and data sets, opened as cells of text and images."""

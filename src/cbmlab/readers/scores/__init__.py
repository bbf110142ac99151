"""A model's scores, from the arguments and files of an audit; and annotations."""

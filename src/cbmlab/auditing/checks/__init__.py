"""The checks of an audit, one to a module. `registry` lists them, and `base` has their shape."""

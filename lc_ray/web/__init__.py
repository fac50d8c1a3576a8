"""The front end: views that read from a data source, and the static report built from them."""

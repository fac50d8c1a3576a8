"""The commands as Python functions, for those whose feature has no function of its own for users."""

"""`lc-ray find`: where in a run's trees some words lie, and whether the model tells several lists apart."""

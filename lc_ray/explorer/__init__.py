"""`lc-ray serve`: the queries behind the explorer, and the server that answers them."""

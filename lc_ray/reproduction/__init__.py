"""`lc-ray reproduce`: the tables and figures of both papers, made again and set beside theirs."""

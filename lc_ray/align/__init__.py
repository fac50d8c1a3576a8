"""Which tags explain which concepts, and how many would by chance."""

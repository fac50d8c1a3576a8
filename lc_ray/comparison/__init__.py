"""`lc-ray compare`: runs side by side, and their concepts matched."""

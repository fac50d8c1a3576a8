"""People's and models' answers about concepts: the store, the agreed labels, and agreement."""

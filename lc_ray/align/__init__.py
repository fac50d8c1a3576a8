"""Finding which tags explain which concepts, and how many concepts they would explain by chance."""

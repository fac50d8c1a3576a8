"""The files of ConceptX, NeuroX and Transformers Concept Net: reading and writing them."""

"""Concept packs: a layer's classifier and labels in one small file, which labels text without the run."""

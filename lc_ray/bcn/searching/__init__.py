"""`lc-ray bcn search`: the sentences or documents that best show a label, a concept or an example."""

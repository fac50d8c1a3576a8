"""`make gpu-check`: check the GPU paths against the CPU's answers, then time them.

Everything here runs with torch, Triton, Transformers, PyArrow and scikit-learn alone, and without a network.
"""

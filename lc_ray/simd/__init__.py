"""Compiling vector code for x86 processors. Importing its modules needs llvmlite, which only those have."""

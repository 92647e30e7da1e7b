"""The tap: a C library that is preloaded into Triton, its build, its installer and its file."""

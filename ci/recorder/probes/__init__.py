"""Small programs, each about one behaviour of CUDA. What a `probe_` function returns or raises is recorded.

A probe states no expectation. It has a process of its own, so it may change settings or break the device.
Importing one of these modules must leave CUDA untouched.
"""

"""Record what "cuda" does, and replay the recording against simcuda. See docs/gpu-check.md.

record, replay    the two commands
tasks             what a task and a case are, and the list of them
probes/           small programs, each about one behaviour of CUDA
databases         the cases from torch's own databases of ops, modules and optimizers
observe, tracing  what is noted about one call, and about each aten op inside it
worker, pool      running cases in processes that may crash, hang or break the device
archive           the file
differences       comparing two recordings
observed_rows     from a recording to simcuda's table
"""

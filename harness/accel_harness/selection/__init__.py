"""Choose the tests that a change can reach. docs/selection.md states the rules.

call_log.py   notes which functions run
reach.py      the file in which a run notes the functions that each test reached
outline.py    a Python file as functions and module-level statements, with the names that each mentions
caches.py     the functions that keep a result for later calls
impact.py     from the changed files to the functions that they affect
baseline.py   from those functions to the tests
carry_over.py the coverage, or the whole record, of what was left out
misses.py     checks all this against a run that took everything
"""

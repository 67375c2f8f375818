"""Running a Triton kernel's Python source with NumPy, once the compiler has accepted it.

Triton's front end turns each operation into calls of a *builder*, which emits IR. Ours computes instead, so
types, promotion and broadcasting are Triton's own. Triton's interpreter (TRITON_INTERPRET=1) does that too,
but it runs one program at a time, reads `and`, `range` and scalars as Python does, and has no bfloat16.

    kernels.py      a launch's arguments, and its programs in batches
    rewriting.py    a function's syntax, turned into calls of the front end
    frontend.py     those calls: what the compiler's code generator does with each construct
    builder.py      the operations, with reductions.py, products.py, tiles.py and libdevice.py
    memory.py       loads, stores and atomics, within bounds
    values.py       types, and the values of a batch
"""

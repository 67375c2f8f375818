from support.pipeline import ci  # noqa: F401

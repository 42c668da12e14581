"""Linear machines on streams."""

__all__: list[str] = []

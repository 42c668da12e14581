"""The weighted kernel sum, and the methods that rest on it alone."""

__all__: list[str] = []

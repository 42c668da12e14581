"""Other kernel classifiers: nu, the sphere machines and the mixture of experts."""

__all__: list[str] = []

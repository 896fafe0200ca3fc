"""Conformance checks for custom descriptors."""

from texturekit.testing.descriptor_checks import check_descriptor

__all__ = ["check_descriptor"]

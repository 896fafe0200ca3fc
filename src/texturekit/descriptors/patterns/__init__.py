"""The local binary pattern family, with common sampling and mapping code."""

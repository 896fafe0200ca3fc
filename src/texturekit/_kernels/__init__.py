"""Numba building blocks that several descriptors share.

Arithmetic: `bits`, `simd`, `vectors`. Linear filters: `accumulators`, `planes`, `tiling`.
Grey-level counts: `histograms`, `packing`, `sliding`. Regions and maps: `cropping`, `labels`.
"""

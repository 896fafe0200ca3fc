"""How any descriptor is run: single calls and batches, regions, maps and Dask arrays.

`components` calls the descriptor, which this package knows only as a `DescriptorProtocol`.
"""

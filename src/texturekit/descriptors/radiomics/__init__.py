"""The discretisation, aggregation and matrix kernels that `glcm` and `ibsi` build on."""

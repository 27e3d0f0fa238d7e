"""The hot loops, in typed Cython. Callers validate and allocate; kernels only compute."""

cdef extern from "mode.h":
    ctypedef struct fenv_t:
        pass
    const fenv_t* FE_DFL_ENV
    int fegetenv(fenv_t*)
    int fesetenv(const fenv_t*)
    bint mode_is_default "sepcore_mode_is_default"()

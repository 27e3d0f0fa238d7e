from .primitives cimport Block


# Where the input of one call lies.
ctypedef struct Source:
    Block rows
    # Unless this is NULL, each feature lies in an array of its own, and `rows` only says how a block of them
    # is laid out once gathered.
    const char* const* columns
    # A number for each row, such as its noise; or NULL.
    const char* side
    Py_ssize_t side_stride, side_item_size


cdef Py_buffer view_of(array) except *
cdef Source source_of(X) except *
cdef Py_ssize_t read_rows(X, Py_buffer* view, Source* source) except -2
cdef bint read_side(side, Source* source) except -1

/* A vector as floats or as doubles, as a constant `type` says. */

INLINE ptrdiff_t lanes_of(sepcore_type type) { return type == SEPCORE_FLOAT32 ? FLOAT_LANES : LANES; }

INLINE vec ones(sepcore_type type) { return type == SEPCORE_FLOAT32 ? (vec)splat_float(1) : splat(1); }

INLINE vec splat_entry(const char *at, sepcore_type type)
{
    return type == SEPCORE_FLOAT32 ? (vec)splat_float(*(const float *)at) : splat(*(const double *)at);
}

INLINE vec difference(vec a, vec b, sepcore_type type)
{
    return type == SEPCORE_FLOAT32 ? (vec)((floats)a - (floats)b) : a - b;
}

INLINE vec sum_of_product(vec a, vec b, vec c, sepcore_type type)
{
    return type == SEPCORE_FLOAT32 ? (vec)multiply_add_floats((floats)a, (floats)b, (floats)c) : multiply_add(a, b, c);
}

INLINE vec lesser(vec a, vec b, sepcore_type type)
{
    return type == SEPCORE_FLOAT32 ? (vec)floats_at_most((floats)a, (floats)b) : at_most(a, b);
}

/* The low 32 bits of each lane of u, and then of v. */
INLINE words low_words(vec u, vec v)
{
    floats halves[2];
    unzip_narrow((floats)u, (floats)v, &halves[0], &halves[1]);
    return (words)halves[__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__];
}

INLINE ints load_ints(const int32_t *at)
{
    ints v;
    memcpy(&v, at, sizeof v);
    return v;
}

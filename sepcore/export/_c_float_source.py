"""The text of the floating-point header's own parts."""

from string import Template

# In avr-libc, fabsf and expf are other names for fabs and exp, so their results are cast.

INCLUDES = Template("""\
#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#if ${limits}_MANT_DIG != $digits
#error "This model needs $real to have $digits binary digits. Export it with another dtype (AVR: float32)."
#endif""")

PREDICT = Template("""\
${name}_FUNCTION int ${name}_is_finite(const $real *x)
{
    for (int32_t j = 0; j < ${name}_N_FEATURES; j++)
        if (!(($real)fabs$f(x[j]) <= ${limits}_MAX))
            return 0;
    return 1;
}

${name}_FUNCTION $real ${name}_project(int32_t axis, const $real *x)
{
    const $real *a = ${name}_projections + axis * ${name}_N_FEATURES;
    const $real shrink = $shrink;
    $real z = 0;
    for (int32_t j = 0; j < ${name}_N_FEATURES; j++)
        z += a[j] * x[j];
    if (($real)fabs$f(z) <= ${limits}_MAX)
        return z;
    /* The sum overflowed. Scaled down by a power of two, it keeps its sign. */
    z = 0;
    for (int32_t j = 0; j < ${name}_N_FEATURES; j++)
        z += (a[j] * shrink) * (x[j] * shrink);
    return z / shrink / shrink;
}

/* The interval i with edges[i] <= z < edges[i + 1]. The first and the last extend for ever. */
${name}_FUNCTION int32_t ${name}_locate(const $real *edges, int32_t n_intervals, $real z)
{
    int32_t low = 0, high = n_intervals;
    while (high - low > 1) {
        int32_t middle = low + (high - low) / 2;
        if (z >= edges[middle])
            low = middle;
        else
            high = middle;
    }
    return low;
}

${name}_FUNCTION int32_t ${name}_predict(const $real *x)
{
    const $real *edges = ${name}_edges;
    int32_t cell = 0;
    if (!${name}_is_finite(x))
        return -1;
    for (int32_t axis = 0; axis < ${name}_N_AXES; axis++) {
        int32_t n_intervals = ${name}_shape[axis];
        cell = cell * n_intervals + ${name}_locate(edges, n_intervals, ${name}_project(axis, x));
        edges += n_intervals;
    }
    return ${name}_cell_classes[cell];
}
""")

EVALUATE_COMMENT = Template("""\
 * void ${name}_evaluate(const $real *x, $real *out)
 *     Writes the network's ${name}_N_OUTPUTS outputs: all NaN if a feature is NaN or infinite.
""")

EVALUATE = Template("""
/* How far a sigmoid is from 0 or 1, at an argument of size t. Past saturation that is lost in rounding. */
${name}_FUNCTION $real ${name}_tail($real t)
{
    return t < $saturation ? 1 / (1 + ($real)exp$f(t)) : 0;
}

/* Adds weight times the difference of two classes' codes. Class -1 has the zero code. */
${name}_FUNCTION void ${name}_add_step($real weight, int32_t from, int32_t to, $real *out)
{
    if (from == to)
        return;
$add_step
}
$position
/* Starts from the code of the row's own interval, and corrects it for each unit that is not saturated. */
${name}_FUNCTION void ${name}_evaluate(const $real *x, $real *out)
{
    const int finite_row = ${name}_is_finite(x);
    const $real scale = $scale;
    $real z, tail;
    int32_t own;
    for (int32_t j = 0; j < ${name}_N_OUTPUTS; j++)
        out[j] = finite_row ? 0 : ($real)NAN;
    if (!finite_row)
        return;
    z = ${name}_position(x, &own);
    ${name}_add_step(1, -1, own < 0 ? -1 : ${name}_cell_classes[own], out);
    for (int32_t i = own; i >= $first_unit && (tail = ${name}_tail((z - $knot) * scale)) > 0; i--)
        ${name}_add_step(-tail, i ? ${name}_cell_classes[i - 1] : -1, ${name}_cell_classes[i], out);
    for (int32_t i = own + 1; i < ${name}_N_CELLS && (tail = ${name}_tail(($knot - z) * scale)) > 0; i++)
        ${name}_add_step(tail, i ? ${name}_cell_classes[i - 1] : -1, ${name}_cell_classes[i], out);
}
""")

ONE_HOT_STEP = Template("""\
    out[to] += weight;
    if (from >= 0)
        out[from] -= weight;""")

CODES_STEP = Template("""\
    for (int32_t j = 0; j < ${name}_N_OUTPUTS; j++) {
        $real before = from < 0 ? 0 : ${name}_codes[from * ${name}_N_OUTPUTS + j];
        out[j] += weight * (${name}_codes[to * ${name}_N_OUTPUTS + j] - before);
    }""")

SLAB_POSITION = Template("""
/* The projection, and its interval: -1 below the first boundary, where the output falls to zero. */
${name}_FUNCTION $real ${name}_position(const $real *x, int32_t *own)
{
    $real z = ${name}_project(0, x);
    *own = z < ${name}_edges[0] ? -1 : ${name}_locate(${name}_edges, ${name}_N_CELLS, z);
    return z;
}
""")

GRID_POSITION = Template("""
/* Layers 1 and 2: the flat cell index, smooth across the margins, and the whole number nearest to it. */
${name}_FUNCTION $real ${name}_position(const $real *x, int32_t *own)
{
    const $real *edges = ${name}_edges;
    int32_t stride = ${name}_N_CELLS;
    $real flat = 0;
    for (int32_t axis = 0; axis < ${name}_N_AXES; axis++) {
        const int32_t k = ${name}_shape[axis];
        const $real z = ${name}_project(axis, x), scale = ${name}_axis_scales[axis];
        const int32_t interval = ${name}_locate(edges, k, z);
        $real tail, correction = 0;
        for (int32_t i = interval; i > 0 && (tail = ${name}_tail((z - edges[i]) * scale)) > 0; i--)
            correction -= tail;
        for (int32_t i = interval + 1; i < k && (tail = ${name}_tail((edges[i] - z) * scale)) > 0; i++)
            correction += tail;
        stride /= k;
        flat += ($real)stride * (($real)interval + correction);
        edges += k;
    }
    *own = (int32_t)(flat + 0.5$f);
    if (*own >= ${name}_N_CELLS)
        *own = ${name}_N_CELLS - 1;
    return flat;
}
""")

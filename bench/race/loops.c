/* The rival: plain loops, compiled for one model and one processor, as a user who needs speed would write them.
 * They round in float32, check for no NaN, and saturate. harness.py compiles one at a time, with its sizes as macros.
 * Each is `run(x, out, n, c, w)`: n rows, a multiple of B; c holds the model, and w a weight for each row. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#define B 256
#define UNROLL _Pragma("GCC unroll 64")
#define RUN void run(const IN *restrict x, OUT *restrict out, long n, const float *restrict c, const float *restrict w)

static inline int level(float u, int levels) { return (int)fminf(fmaxf(u + levels / 2, 0), levels - 1); }

/* With LARGEST, the loops for exact LLRs give max-log instead, which suits any levels or points. */
#ifdef LARGEST
#define TERM(score, top) (score)
#define ADD fmaxf
#define NO_TERM -1e30f
#define RATIO(zero, one) ((zero) - (one))
#else
#define TERM(score, top) expf(fmaxf((score) - (top), -80))
#define ADD(a, b) ((a) + (b))
#define NO_TERM 0
#define RATIO(zero, one) logf((zero) / (one))
#endif

#if defined GRID /* P projections of D features, K intervals on each. c: weights, cuts, int32 labels. */
#ifdef PITCH /* Fortran order, with so many rows. */
enum { ROW_STEP = 1, FEATURE_STEP = PITCH };
#else
enum { ROW_STEP = D, FEATURE_STEP = 1 };
#endif
RUN {
    const float *cuts = c + P * D;
    const int32_t *labels = (const int32_t *)(cuts + P * (K - 1));
    for (long s = 0; s < n; s += B, x += ROW_STEP * B, out += B) {
        int cell[B];
        for (int i = 0; i < B; i++) {
            int flat = 0;
            UNROLL for (int p = 0; p < P; p++) {
                float z = 0;
                UNROLL for (int j = 0; j < D; j++) z += c[p * D + j] * (float)x[i * ROW_STEP + j * FEATURE_STEP];
                flat *= K;
                UNROLL for (int k = 0; k < K - 1; k++) flat += z >= cuts[p * (K - 1) + k];
            }
            cell[i] = flat;
        }
        for (int i = 0; i < B; i++) out[i] = labels[cell[i]];
    }
}

#elif defined EVEN /* Square QAM with K even levels on an axis, and Gray labels. c: a complex gain. */
RUN {
    for (long i = 0; i < n; i++) {
        int p = level(c[0] * x[2 * i] - c[1] * x[2 * i + 1], K), q = level(c[1] * x[2 * i] + c[0] * x[2 * i + 1], K);
        out[i] = (p ^ p >> 1) * K | (q ^ q >> 1);
    }
}

#elif defined COUNT /* Rows in each cell of an even K by K grid, whose cuts are 1 apart. */
RUN {
    uint32_t counts[K * K] = {0};
    for (long s = 0; s < n; s += B, x += 2 * B) {
        int cell[B];
        for (int i = 0; i < B; i++) cell[i] = level(x[2 * i], K) * K + level(x[2 * i + 1], K);
        _Pragma("GCC unroll 8") for (int i = 0; i < B; i++) counts[cell[i]]++;
    }
    for (int k = 0; k < K * K; k++) out[k] = counts[k];
}

#elif defined NEAREST /* The nearest of K points in D dimensions. c: rows of (point, -|point|² / 2). */
RUN {
    for (long s = 0; s < n; s += B, x += D * B, out += B) {
        int nearest[B];
        for (int i = 0; i < B; i++) {
            float best = -1e30f;
            int at = 0;
            UNROLL for (int k = 0; k < K; k++) {
                float score = c[k * (D + 1) + D];
                UNROLL for (int j = 0; j < D; j++) score += c[k * (D + 1) + j] * x[i * D + j];
                at = score > best ? k : at;
                best = fmaxf(score, best);
            }
            nearest[i] = at;
        }
        for (int i = 0; i < B; i++) out[i] = nearest[i];
    }
}

#elif defined FILTER /* D complex taps, then 16-QAM with Gray labels. c: the taps. */
RUN {
    for (long s = 0; s < n; s += B, x += 2 * B, out += B) {
        float re[B + D], im[B + D];
        for (int i = 0; i < B + D - 1; i++) re[i] = x[2 * i], im[i] = x[2 * i + 1];
        for (int r = 0; r < B; r += 64) {
            float u[64] = {0}, v[64] = {0};
            _Pragma("GCC unroll 1") for (int t = 0; t < D; t++) {
                const float a = c[2 * t], b = c[2 * t + 1], minus_b = -b;
                for (int i = 0; i < 64; i++) {
                    u[i] = fmaf(a, re[r + t + i], fmaf(minus_b, im[r + t + i], u[i]));
                    v[i] = fmaf(a, im[r + t + i], fmaf(b, re[r + t + i], v[i]));
                }
            }
            for (int i = 0; i < 64; i++) {
                int p = level(u[i], 4), q = level(v[i], 4);
                out[r + i] = (p ^ p >> 1) * 4 | (q ^ q >> 1);
            }
        }
    }
}

#elif defined MAX_LOG || defined EXACT
/* LLRs of Gray QAM at odd integers, with M bits on an axis, in the order I, Q, I, Q. w: each row's N0.
 * c: the scale of the output, then the levels in the order of their bits. */
RUN {
    enum { L = 1 << M };
    for (long s = 0; s < n; s += B, x += 2 * B, w += B, out += 2 * M * B) {
        OUT ratios[M][2 * B];
        float gain[2 * B];
        for (int i = 0; i < B; i++) gain[2 * i] = gain[2 * i + 1] = 1 / w[i];
        for (int i = 0; i < 2 * B; i++) {
            float llr[M];
#ifdef MAX_LOG
            float u = x[i];
            UNROLL for (int k = 0; k < M; k++) {
                const float half = L >> (k + 1), size = fabsf(u), j = fminf(floorf(size / 2), half - 1);
                llr[k] = copysignf(4 * gain[i] * (j + 1) * (size - j), u);
                u = half - size;
            }
#else
            float e[L], top = -1e30f;
            UNROLL for (int l = 0; l < L; l++) e[l] = -(x[i] - c[1 + l]) * (x[i] - c[1 + l]) * gain[i], top = fmaxf(top, e[l]);
            UNROLL for (int l = 0; l < L; l++) e[l] = TERM(e[l], top);
            UNROLL for (int k = 0; k < M; k++) {
                float sums[2] = {NO_TERM, NO_TERM};
                UNROLL for (int l = 0; l < L; l++) sums[l >> (M - 1 - k) & 1] = ADD(sums[l >> (M - 1 - k) & 1], e[l]);
                llr[k] = RATIO(sums[0], sums[1]);
            }
#endif
            UNROLL for (int k = 0; k < M; k++)
                ratios[k][i] = sizeof(OUT) == 1 ? rintf(fminf(fmaxf(c[0] * llr[k], -127), 127)) : llr[k];
        }
        for (int i = 0; i < B; i++)
            UNROLL for (int k = 0; k < M; k++) {
                PAIR pair;
                memcpy(&pair, &ratios[k][2 * i], sizeof pair);
                memcpy(out + 2 * (i * M + k), &pair, sizeof pair);
            }
    }
}

#elif defined ANY /* Exact LLRs of any 2^M points, first bit highest. c: rows of (2 re, 2 im, -|point|²) / N0.
 * Bytes are for max-log alone, which noise only scales: w then has each row's factor on N0, and the scale is 4. */
RUN {
    enum { L = 1 << M };
    for (long s = 0; s < n; s += B, x += 2 * B, w += B, out += M * B) {
        OUT ratios[M][B];
        for (int i = 0; i < B; i++) {
            float e[L], top = -1e30f;
            UNROLL for (int l = 0; l < L; l++)
                e[l] = c[3 * l] * x[2 * i] + c[3 * l + 1] * x[2 * i + 1] + c[3 * l + 2], top = fmaxf(top, e[l]);
            UNROLL for (int l = 0; l < L; l++) e[l] = TERM(e[l], top);
            UNROLL for (int k = 0; k < M; k++) {
                const int half = L >> (k + 1);
                float zero = NO_TERM, one = NO_TERM;
                UNROLL for (int l = 0; l < half; l++)
                    zero = ADD(zero, e[l]), one = ADD(one, e[half + l]), e[l] = ADD(e[l], e[half + l]);
                const float ratio = RATIO(zero, one);
                ratios[k][i] = sizeof(OUT) == 1 ? rintf(fminf(fmaxf(4 / w[i] * ratio, -127), 127)) : ratio;
            }
        }
        for (int i = 0; i < B; i++)
            UNROLL for (int k = 0; k < M; k++) out[i * M + k] = ratios[k][i];
    }
}

#elif defined NETWORK
/* The dense network: P projections of D features with K units each, and M outputs. With P > 1, the units add up to a
 * cell's index, which feeds one unit for each of the CELLS. c: each layer's weights and biases, the scales folded in. */
static inline float sigmoid(float u) {
    const float t = fminf(fmaxf(-1.44269504f * u, -60), 60), whole = rintf(t), f = t - whole;
    const int32_t bits = ((int32_t)whole + 127) << 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    return 1 / (1 + power * (1 + f * (0.69314718f + f * (0.24022212f + f * (0.05550711f + f * (0.00967131f + f * 0.00133336f))))));
}

RUN {
    const float *bias = c + P * D, *strides = bias + P * K, *cell_bias = strides + P * K, *codes = cell_bias + CELLS;
    for (long s = 0; s < n; s += B, x += D * B, out += M * B) {
        float z[P][B], sums[M][B];
        for (int i = 0; i < B; i++)
            UNROLL for (int p = 0; p < P; p++) {
                z[p][i] = 0;
                UNROLL for (int j = 0; j < D; j++) z[p][i] += c[p * D + j] * x[i * D + j];
            }
        for (int i = 0; i < B; i++) {
            float u = P == 1 ? z[0][i] : 0, sum[M] = {0};
            if (P > 1) { UNROLL for (int k = 0; k < P * K; k++) u += strides[k] * sigmoid(z[k / K][i] + bias[k]); }
            UNROLL for (int k = 0; k < CELLS; k++) {
                const float unit = sigmoid(u + cell_bias[k]);
                UNROLL for (int j = 0; j < M; j++) sum[j] += codes[k * M + j] * unit;
            }
            UNROLL for (int j = 0; j < M; j++) sums[j][i] = sum[j];
        }
        for (int i = 0; i < B; i++)
            UNROLL for (int j = 0; j < M; j++) out[i * M + j] = sums[j][i];
    }
}
#endif

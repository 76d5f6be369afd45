/* The vector kernels, as one table of functions per instruction set and float width.
 *
 * A `void *` is an array of that width. Tables are row-major with `stride` columns, a multiple
 * of 8. Padding columns hold -inf in score tables and zero in everything else.
 */
#ifndef PSLEARN_SIMD_H
#define PSLEARN_SIMD_H

#include <stddef.h>
#include <stdint.h>

/* Feature rows. Their weights are a bias row, then n_dense rows, then the sparse rows. */
typedef struct {
    const int64_t *indptr;
    const int32_t *indices;
    const float *values; /* NULL: all ones */
    const float *dense;
    ptrdiff_t n_dense, n_sparse;
    int64_t n_entries; /* length of indices: prefetching reads ahead */
} ps_rows;

/* A chain's pairwise scores and what the kernels derive from them. */
typedef struct {
    ptrdiff_t n_states, stride;
    const void *pairwise; /* n_states from-to rows, a start row, an end row */
    void *transposed;     /* to-from */
    void *factors;        /* exp((pairwise - shift) / tau) */
    void *factors_transposed;
    double tau, shift;
} ps_chain;

/* Per weight row, for the stochastic solver. Side by side, since they are read together. */
typedef struct {
    float squares; /* sum of squared gradient norms */
    int32_t slot;  /* the row's place in the current gradient; 0 when it has none */
} ps_row_state;

/* A row's step is 1 / (sqrt(squares) / rate + damping). */
typedef struct {
    void *weights;
    void *update_sum; /* sum of mass * change, from which the average follows; NULL: no averaging */
    ps_row_state *state;
    ptrdiff_t stride;
    double rate, damping, mass;
} ps_sgd;

enum { PS_SOFTMAX, PS_SQUARE, PS_HINGE };

typedef struct {
    /* Scores of parts [start, start + n). With `codes`, parts of code 0 get the bias alone. */
    void (*score)(const ps_rows *rows, int64_t start, ptrdiff_t n, const int32_t *codes,
                  const void *weights, ptrdiff_t n_states, ptrdiff_t stride, void *out);
    /* gradient += features' * residual, over parts with norms > 0 and the rows of one owner. */
    void (*scatter)(const ps_rows *rows, int64_t start, ptrdiff_t n, const void *residual,
                    const float *norms, ptrdiff_t stride, int owner, int n_owners, void *gradient);
    /* The same into a compact gradient: bias, dense rows, then the sparse rows that occur, whose
     * numbers go to `touched`. Parts with norms <= threshold are left out. Returns its length. */
    ptrdiff_t (*gather)(const ps_rows *rows, int64_t start, ptrdiff_t n, const void *residual,
                        const float *norms, float threshold, ptrdiff_t stride, int32_t first_row,
                        ps_row_state *state, int32_t *touched, void *gradient);
    /* One adaptive step on each touched row. Clears the gradient. */
    void (*step)(const ps_sgd *sgd, const int32_t *touched, ptrdiff_t n, void *gradient);
    /* The same where row k's gradient is factors[k] * residual, whose squared norm is `norm`. */
    void (*step_outer)(const ps_sgd *sgd, const int32_t *touched, const float *factors, ptrdiff_t n,
                       const void *residual, float norm);
    /* Apply `penalty` (alpha times the examples since the last call). Returns |weights|^2. */
    double (*decay)(const ps_sgd *sgd, ptrdiff_t n_rows, double penalty);

    /* out = unary + table[codes] */
    void (*augment)(const void *unary, const void *table, const int32_t *codes, ptrdiff_t n,
                    ptrdiff_t stride, void *out);
    /* residual = weight * (residual - minus), and each row's squared norm. */
    void (*subtract)(void *residual, const void *minus, double weight, ptrdiff_t n,
                     ptrdiff_t stride, float *norms);
    /* A per-part surrogate with target rows table[codes]. Returns its unweighted sum. */
    double (*additive)(int surrogate, const void *unary, const void *table, const int32_t *codes,
                       ptrdiff_t n, ptrdiff_t n_states, ptrdiff_t stride, double weight,
                       void *residual, float *norms);

    /* The oracles return 0, or 1 when every labelling scores -inf. */
    int (*argmax)(const void *unary, ptrdiff_t n, ptrdiff_t stride, int32_t *labels);
    int (*softmax)(const void *unary, ptrdiff_t n, ptrdiff_t stride, double tau, void *out,
                   double *value);
    void (*prepare_viterbi)(ps_chain *chain);
    /* `work` holds 2n + 1 rows. Row t + 1 is left with the scores of the best prefixes that end
     * at part t, less a constant for each row. */
    int (*viterbi)(const ps_chain *chain, const void *unary, ptrdiff_t n, void *work,
                   int32_t *labels);
    /* Needs prepare_viterbi first. */
    void (*prepare_marginals)(ps_chain *chain, double tau);
    /* `work` holds 2n + 2 rows and n more numbers. */
    int (*marginals)(const ps_chain *chain, const void *unary, ptrdiff_t n, void *work, void *out,
                     double *value, double weight, double *gradient);
} ps_kernels;

enum { PS_PLAIN, PS_BASELINE, PS_AVX2, PS_AVX512 };

/* The best path that this build and this CPU have. They have every lower one too. */
int ps_best_path(void);
const ps_kernels *ps_select(int path, int wide, ptrdiff_t stride);

#endif

/* Compile the kernels of across.h for each instruction set and float width. */

#include "across.h"

#include "simd.h"
#include "simd_macros.h"

/* Of a step of a chain: it owes nothing to the step before; it gets the scores of starting, or of
 * ending; the running maximum is taken off. */
enum { FRESH = 1, STARTS = 2, ENDS = 4, LEVELS = 8 };

#define PATH 0
#define WIDE 0
#include "across_path.h"
#define WIDE 1
#include "across_path.h"
#undef PATH

#if HAS_VECTORS
#define PATH 1
#define WIDE 0
#include "across_path.h"
#define WIDE 1
#include "across_path.h"
#undef PATH
#endif

#if IS_X86
#define PATH 2
#define WIDE 0
#include "across_path.h"
#define WIDE 1
#include "across_path.h"
#undef PATH
#define PATH 3
#define WIDE 0
#include "across_path.h"
#define WIDE 1
#include "across_path.h"
#undef PATH
#endif

const ps_across_kernels *ps_across_select(int path, int wide, ptrdiff_t stride) {
#if IS_X86
    if (path == PS_AVX512 && (wide || stride % 16 == 0)) return wide ? &kernels_3_1 : &kernels_3_0;
    if (path >= PS_AVX2) return wide ? &kernels_2_1 : &kernels_2_0;
#endif
#if HAS_VECTORS
    if (path >= PS_BASELINE) return wide ? &kernels_1_1 : &kernels_1_0;
#endif
    return wide ? &kernels_0_1 : &kernels_0_0;
}

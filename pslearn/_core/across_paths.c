/* Compile the kernels of across.h for each instruction set and float width. */

#include "across.h"

#include "simd.h"
#include "simd_macros.h"

/* Of a step of a chain: it owes nothing to the step before; it gets the scores of starting, or of
 * ending; the running maximum is taken off. */
enum { FRESH = 1, STARTS = 2, ENDS = 4, LEVELS = 8 };

#define PATH_SOURCE "across_path.h"
#define WIDE 0
#include "simd_each_path.h"
#define WIDE 1
#include "simd_each_path.h"

const ps_across_kernels *ps_across_select(int path, int wide, ptrdiff_t stride) {
    return wide ? FOR_PATH(kernels, 1, path, stride) : FOR_PATH(kernels, 0, path, stride);
}

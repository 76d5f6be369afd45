/* Include the file that PATH_SOURCE names once for each instruction set, at the float width WIDE.
 * If that file makes a table NAME(table), FOR_PATH(table, ...) then picks one. */

#define PATH 0
#include PATH_SOURCE
#undef PATH

#if HAS_VECTORS
#define PATH 1
#include PATH_SOURCE
#undef PATH
#endif

#if IS_X86
#define PATH 2
#include PATH_SOURCE
#undef PATH
#define PATH 3
#include PATH_SOURCE
#undef PATH
#endif

#undef WIDE

#ifndef FOR_PATH
#if IS_X86
/* Sixteen float32 lanes do not divide every row; those rows take the 256-bit kernels. */
#define FOR_PATH(table, wide, path, stride)                                      \
    ((path) == PS_AVX512 && (wide || (stride) % 16 == 0) ? &JOIN(table, 3, wide) \
     : (path) >= PS_AVX2                                 ? &JOIN(table, 2, wide) \
     : (path) >= PS_BASELINE                             ? &JOIN(table, 1, wide) \
                                                         : &JOIN(table, 0, wide))
#elif HAS_VECTORS
#define FOR_PATH(table, wide, path, stride) \
    ((path) >= PS_BASELINE ? &JOIN(table, 1, wide) : &JOIN(table, 0, wide))
#else
#define FOR_PATH(table, wide, path, stride) (&JOIN(table, 0, wide))
#endif
#endif

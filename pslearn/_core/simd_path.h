/* Every kernel for one path and float width, and their table. */

#include "simd_vector.h"

#include "simd_rows.h"

#include "simd_parts.h"

#include "simd_chain.h"

static const ps_kernels NAME(kernels) = {
    NAME(score),      NAME(scatter),  NAME(gather),          NAME(step),
    NAME(step_outer), NAME(decay),    NAME(augment),         NAME(subtract),
    NAME(additive),   NAME(argmax),   NAME(softmax),         NAME(prepare_viterbi),
    NAME(viterbi),    NAME(prepare_marginals), NAME(marginals),
};

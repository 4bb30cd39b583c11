// Packing the operands of a reduction, and cutting large ones into segments.
//
// An algorithm's working memory is a small multiple of its data, so reducing one segment after
// another bounds it for any size. Ranks may lay their buffers out differently, so the boundaries of
// segments depend only on what all ranks agree on. Packing is each rank's own affair.
#pragma once

#include "collectives/operation.h"

namespace troupe::collectives {

// For any operation that reduces.
Task start_reduction(const Team& team, const Operation& operation);

// Runs a reduce, an allreduce or a scan on these buffers, in place of the operation's own.
Task reduce_segment(const Team& team, const Operation& operation, const Buffer& input,
                    const Buffer& output);

}  // namespace troupe::collectives

// The protocols, each of which is one file here. The device protocol needs NCCL, and so is in
// collectives/.
#pragma once

#include <memory>

#include "base/pool.h"
#include "rendezvous/protocol.h"

namespace troupe {
namespace shm {
class ShmTransport;
}

namespace rendezvous {

class Timings;

std::unique_ptr<Protocol> make_local_copy(Owner& owner, Sends& sends);
std::unique_ptr<Protocol> make_buffered_eager(Owner& owner, Sends& sends, shm::ShmTransport& node);
std::unique_ptr<Protocol> make_single_copy(Owner& owner, Sends& sends, shm::ShmTransport& node);
std::unique_ptr<Protocol> make_two_copy(Owner& owner, Sends& sends, shm::ShmTransport& node,
                                        Timings& timings);
// It falls back on `two_copy`, which must outlive it.
std::unique_ptr<Protocol> make_cross_memory(Owner& owner, Sends& sends, shm::ShmTransport& node,
                                            Timings& timings, Protocol& two_copy);
std::unique_ptr<Protocol> make_zero_copy(Owner& owner, Sends& sends, Pool& pool,
                                         NetworkTransport& network);
std::unique_ptr<Protocol> make_pipeline(Owner& owner, Sends& sends);
// It holds at most `most_staged_bytes` for messages whose receives have yet to be posted.
std::unique_ptr<Protocol> make_streaming(Owner& owner, Sends& sends, Pool& pool,
                                         StreamTransport& transport, std::size_t most_staged_bytes);

}  // namespace rendezvous
}  // namespace troupe

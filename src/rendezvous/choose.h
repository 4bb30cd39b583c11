// Which protocol moves the payload of a message that is too large to go eagerly, and why.
//
// The sender asks first, knowing only its own buffer. Some protocols it can begin unasked; for the
// others it sends a rendezvous request, and the receiver asks again with both buffers.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "transport/transport.h"

namespace troupe::rendezvous {

enum class ProtocolId : std::uint8_t {
  local_copy,
  buffered_eager,
  single_copy,
  two_copy,
  cross_memory,
  zero_copy,
  pipeline,
  device,
  streaming,
};
inline constexpr std::size_t protocol_count = 9;

struct ProtocolFacts {
  std::string_view name;
  std::string_view cost;
};
const ProtocolFacts& facts_of(ProtocolId protocol);

// What matters about a buffer. A request carries its sender's.
struct Side {
  bool is_on_device = false;
  bool is_direct = false;          // Contiguous host memory, which takes the bytes as they come.
  bool is_exported = false;        // In its owner's shared heap, which peers on the node can map.
  bool must_be_stoppable = false;  // As in Outgoing.
};

struct Situation {
  Route::Distance distance{};
  std::size_t bytes = 0;
  Side source;
  bool may_be_buffered = false;  // The send may end before it is matched.
  // Only the receiver knows these.
  std::optional<Side> destination;
  bool is_buffered = false;
  // Both know this.
  bool is_over_stream = false;  // The route is a StreamTransport.
  // Within a node, as timings have shown:
  bool is_far = false;  // The two cores share no cache, and the payload would stay in their own.
  bool is_cross_memory_quicker = false;
};

struct Choice {
  ProtocolId protocol;
  std::string_view reason;
};

// From this size up, a payload on a GPU is worth a vote on whether NCCL carries it.
inline constexpr std::size_t fewest_device_bytes = 128 << 10;
inline constexpr std::size_t most_buffered_bytes = 512 << 10;
// For a smaller payload, a round trip costs more than a second copy.
inline constexpr std::size_t fewest_single_copy_bytes = 256 << 10;
// Up to this size a sender exposes its buffer to the network unasked, which saves a round trip. A
// receiver whose own buffer does not suit must then stage the whole payload.
inline constexpr std::size_t most_bytes_to_expose_unasked = 1 << 20;

constexpr bool may_use_cross_memory(const Situation& situation) {
  return situation.bytes > most_buffered_bytes && situation.source.is_direct &&
         situation.destination && situation.destination->is_direct;
}

constexpr Choice choose(const Situation& situation) {
  using enum ProtocolId;
  const Side& source = situation.source;
  if (situation.distance == Route::Distance::process)
    return {local_copy, "the sender is the receiver"};
  if (source.is_on_device && situation.bytes >= fewest_device_bytes)
    return {device, "the payload is large, and on a GPU"};

  if (situation.distance == Route::Distance::node) {
    // Reading a device's memory can fail, which must not leave half of a message.
    const bool can_be_buffered =
        situation.is_buffered || (situation.may_be_buffered && !source.is_on_device &&
                                  situation.bytes <= most_buffered_bytes);
    // From afar, reading the program's buffer makes its next write there wait for every line.
    if (source.is_exported && !situation.is_far &&
        (!can_be_buffered || situation.bytes >= fewest_single_copy_bytes))
      return {single_copy, "the receiver can map the send buffer"};
    if (can_be_buffered) return {buffered_eager, "the payload fits in the sender's bounce buffers"};
    if (situation.is_far) return {two_copy, "the two ranks' cores share no cache"};
    if (situation.is_cross_memory_quicker && may_use_cross_memory(situation))
      return {cross_memory, "it has measured quicker than two copies, or is being timed"};
    return {two_copy, "the send buffer is private, and the payload cannot wait in bounce buffers"};
  }

  if (situation.bytes == 0) return {pipeline, "there is no payload to expose"};
  if (!source.is_direct) return {pipeline, "the send buffer is not contiguous host memory"};
  if (situation.is_over_stream)
    return {streaming, "the send buffer is contiguous host memory, and the route is TCP"};
  constexpr std::string_view may_be_closed =
      "closing this world must stop its transfers, and spare other worlds' connections";
  if (source.must_be_stoppable) return {pipeline, may_be_closed};
  if (situation.bytes <= most_bytes_to_expose_unasked)
    return {zero_copy, "the send buffer is contiguous host memory"};
  if (situation.destination && situation.destination->must_be_stoppable)
    return {pipeline, may_be_closed};
  if (situation.destination && !situation.destination->is_direct)
    return {pipeline, "the receiver unpacks or reduces the payload as it comes"};
  return {zero_copy, "both buffers are contiguous host memory"};
}

}  // namespace troupe::rendezvous

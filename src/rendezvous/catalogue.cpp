#include "rendezvous/catalogue.h"

#include <fmt/format.h>

#include <vector>

#include "base/size_ranges.h"
#include "rendezvous/choose.h"

namespace troupe::rendezvous {
namespace {

std::vector<std::pair<std::string_view, Situation>> example_messages() {
  using enum Route::Distance;
  constexpr Side contiguous{.is_direct = true};
  constexpr Side strided{};
  constexpr Side shared{.is_direct = true, .is_exported = true};
  constexpr Side on_gpu{.is_on_device = true};
  constexpr Side stoppable{.is_direct = true, .must_be_stoppable = true};
  return {
      {"To the same rank", {process, 0, contiguous, true, contiguous}},
      {"In a node", {node, 0, contiguous, true, contiguous}},
      {"In a node, synchronous", {node, 0, contiguous, false, contiguous}},
      {"In a node, from `MPI_Alloc_mem` or a Python result", {node, 0, shared, true, contiguous}},
      {"The same, between cores that share no cache",
       {.distance = node,
        .source = shared,
        .may_be_buffered = true,
        .destination = contiguous,
        .is_far = true}},
      {"In a node, where cross-memory attach measures quicker",
       {.distance = node,
        .source = contiguous,
        .may_be_buffered = true,
        .destination = contiguous,
        .is_cross_memory_quicker = true}},
      {"In a node, from a GPU", {node, 0, on_gpu, true, on_gpu}},
      {"Between nodes by TCP", {network, 0, contiguous, true, contiguous, false, true}},
      {"Between nodes by UCX", {network, 0, contiguous, true, contiguous}},
      {"By UCX, into strided data or a reduction", {network, 0, contiguous, true, strided}},
      {"By UCX, in a world of actors", {network, 0, stoppable, true, stoppable}},
      {"Between nodes, from strided data", {network, 0, strided, true, contiguous}},
      {"Between nodes, from a GPU", {network, 0, on_gpu, true, on_gpu}}};
}

}  // namespace

std::string protocol_catalogue() {
  std::string text =
      "## Protocols for messages\n\n"
      "A small message is sent eagerly, with its payload. A larger one, a synchronous one, and one "
      "whose sender has run out\nof credit go by one of these rendezvous protocols.\n\n"
      "| protocol | cost |\n| --- | --- |\n";
  for (std::size_t index = 0; index < protocol_count; ++index) {
    const ProtocolFacts& facts = facts_of(static_cast<ProtocolId>(index));
    text += fmt::format("| {} | {} |\n", facts.name, facts.cost);
  }
  text += "\n| message | protocol, as its size grows |\n| --- | --- |\n";
  for (auto& example : example_messages()) {
    const auto protocol_at = [&](std::size_t bytes) {
      example.second.bytes = bytes;
      return facts_of(choose(example.second).protocol).name;
    };
    text += fmt::format("| {} | {} |\n", example.first, choices_by_size(1, protocol_at));
  }
  return text;
}

}  // namespace troupe::rendezvous

#include "collectives/node/opening.h"

#include "collectives/choose.h"
#include "collectives/forced.h"
#include "collectives/messages/algorithms.h"
#include "transport/local_sockets.h"
#include "transport/shm/handshake.h"

namespace troupe::collectives {
namespace {

// What a member says of itself. Their bitwise or is what they all learn.
enum Fact : std::uint8_t { refuses = 1, lacks_membarrier = 2, is_crowded = 4 };

// Where the first member leaves the memory's descriptor for another.
class Mailbox {
 public:
  struct Address {
    std::uint64_t identity = random_number();
    std::uint64_t secret = random_number();
  };

  Mailbox() = default;
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() { remove_socket_file(listener_); }

  void open() { listener_ = shm::listen_as(address.identity, uses_socket_folder()); }
  Descriptor collect(std::size_t bytes) const {
    return shm::collect_memory(listener_, address.secret, bytes);
  }

  const Address address;

 private:
  Descriptor listener_;
};

// Containers may divide a node, and then its members cannot all share memory.
bool are_all_near(const Team& node) {
  const World& world = node.world();
  return std::ranges::all_of(node.group().peers(), [&](PeerId peer) {
    return world.node_of(peer) == world.node_of(this_process);
  });
}

// A member that is short of descriptors or memory refuses.
Task share_facts(Team node, std::uint64_t& facts, auto attempt) {
  try {
    if ((facts & refuses) == 0 && !node.has_failed()) attempt();
  } catch (const Error&) {
    facts |= refuses;
  }
  const Buffer bytes(&facts, sizeof facts);
  return doubling_allreduce(node, bytes, bytes,
                            predefined_reduction(ReduceOp::bitwise_or, Element::uint64));
}

}  // namespace

bool count_use(const Team& team, std::size_t bytes, bool waits_for_all) {
  AreaSet& areas = *team.areas();
  const std::size_t weight = 1 + bytes / rules::bytes_worth_a_call;
  const ForcedAlgorithms* forced = team.engine().forcing.algorithms;
  const bool is_forced = forced != nullptr && forced->needs_areas() && areas.refusal_count == 0;
  areas.use += weight;
  // Each refusal makes the next try much later.
  const std::uint64_t due = std::uint64_t{rules::calls_worth_an_area}
                            << std::min(4 * areas.refusal_count, 40);
  if (!is_forced &&
      (areas.use < due || (!waits_for_all && weight < rules::calls_worth_an_area / 2)))
    return false;
  const Hierarchy* hierarchy = team.hierarchy();
  const int size = !team.spans_nodes() ? team.size() : hierarchy ? hierarchy->own_domain.size() : 1;
  return size > 1 && size <= rules::most_ranks_in_area;
}

Task open_areas(Team team) {
  const Team node = team.node_apart();
  Engine& engine = team.engine();
  AreaSet& areas = *team.areas();
  const std::size_t bytes = AreaSet::bytes_for(node.group(), team.world());
  const bool is_first = node.rank() == 0;
  std::uint64_t facts = 0;
  if (!are_all_near(node) || !areas.reserve(team.world())) facts |= refuses;
  if (!engine.peers.own_card().has_membarrier) facts |= lacks_membarrier;
  if (engine.progress.wait_policy().spin.count() == 0) facts |= is_crowded;

  Mailbox mailbox;
  Descriptor memory;
  co_await share_facts(node, facts, [&] {
    is_first ? void(memory = shm::create_memory("troupe-area", bytes)) : mailbox.open();
  });
  std::vector<Mailbox::Address> addresses(is_first ? node.group().peers().size() : 0);
  const Blocks all = Blocks::equal(std::as_bytes(std::span(addresses)), sizeof mailbox.address);
  co_await tree_gather(node, {&mailbox.address, sizeof mailbox.address}, all, 0);
  co_await share_facts(node, facts, [&] {
    for (std::size_t rank = 1; rank < addresses.size(); ++rank)
      shm::leave_memory(addresses[rank].identity, addresses[rank].secret, memory);
  });
  shm::Mapping<std::byte> mapping;
  co_await share_facts(node, facts, [&] {
    if (!is_first) memory = mailbox.collect(bytes);
    mapping = {static_cast<std::byte*>(shm::map_memory(memory, bytes)), shm::Unmap{bytes}};
  });

  if ((facts & refuses) != 0 || team.has_failed() || team.world().failure) {
    ++areas.refusal_count;
    areas.close();
    co_return;
  }
  areas.open(*team.record(), node.group(), std::move(mapping), (facts & lacks_membarrier) == 0,
             (facts & is_crowded) != 0);
}

}  // namespace troupe::collectives

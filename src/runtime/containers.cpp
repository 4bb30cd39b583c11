// How the ranks of one host reach each other when they are in separate network namespaces, where
// abstract sockets do not. The launcher does not know of that, so it shows only in the cards.
#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/text.h"
#include "runtime/world.h"
#include "transport/local_sockets.h"
#include "transport/sentry_protocol.h"
#include "transport/shm/shm_transport.h"

namespace troupe {

// If so this rank may need UCX even within its host, which it must know before its card goes out.
// Only PMI-1, whose socket is inherited, reaches into another network namespace.
bool World::is_apart_from_launcher() {
  const std::optional<int> socket = to_whole_number(environment_value("PMI_FD"));
  return socket && is_from_another_network_namespace(*socket) && !running_interfaces().empty();
}

// Every rank of the host sees the same cards, and so decides alike.
void World::find_ways_between_containers() {
  const std::vector<int> host_ranks = bootstrap_->local_ranks();
  if (!std::ranges::all_of(host_ranks, [&](int other) { return has_card_of(other); })) return;
  std::vector<Container> containers;
  containers.reserve(host_ranks.size());
  if (!cards_[index_of(self())]) cards_[index_of(self())] = std::make_unique<Card>(own_card_);
  for (const int other : host_ranks) containers.push_back(card_at(other).container);
  if (!share_a_network_namespace(containers)) {
    const std::optional<std::string> folder = common_folder(containers);
    folder ? meet_in_folder(*folder, host_ranks) : treat_containers_as_nodes(host_ranks);
  }
  has_compared_containers_ = true;
}

void World::treat_containers_as_nodes(const std::vector<int>& host_ranks) {
  if (why_no_network_) throw Error(*why_no_network_);
  for (const int other : host_ranks) {
    if (card_at(other).sentry_addresses.empty()) {
      fail(ErrorClass::other,
           "the ranks on {} are in separate network namespaces and share no folder, and rank {} "
           "does not listen on a network; give them one /dev/shm, or each a network interface in a "
           "container of its own",
           host_name(), other);
    }
    network_namespaces_[other] = card_at(other).container.network_namespace;
  }
}

void World::meet_in_folder(const std::string& folder, const std::vector<int>& host_ranks) {
  use_socket_folder(folder);
  if (within_node_ != nullptr) within_node_->listen_in_folder(own_card_);
  sentry_->listen_locally(own_card_, true);
  // A rank that has yet to listen would be taken for dead. The sentry's file is the last it makes.
  for (const int other : host_ranks) {
    const std::string name = sentry::local_name(card_at(other));
    while (!has_socket_file(name))
      engine_.wait_until([] { return false; }, engine_.patience(),
                         Engine::Clock::now() + std::chrono::milliseconds(1));
  }
}

}  // namespace troupe

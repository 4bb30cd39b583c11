// How the ranks of one host reach each other when they are in separate network namespaces, where
// abstract sockets do not. The launcher does not know of that, so it shows only in the cards.
#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/text.h"
#include "runtime/launched_job.h"
#include "transport/detector/frames.h"
#include "transport/local_sockets.h"
#include "transport/shm/shm_transport.h"

namespace troupe {

// If so this rank may need the network even within its host, which it must know before its card
// goes out. Only PMI-1, whose socket is inherited, reaches into another network namespace.
bool LaunchedJob::is_apart_from_launcher() {
  const std::optional<int> socket = to_whole_number(environment_value("PMI_FD"));
  return socket && is_from_another_network_namespace(*socket) && !running_interfaces().empty();
}

// Every rank of the host sees the same cards, and so decides alike.
void LaunchedJob::find_ways_between_containers() {
  const std::vector<int> host_ranks = bootstrap_->local_ranks();
  if (!std::ranges::all_of(host_ranks, [&](int other) { return has_card_of(other); })) return;
  std::vector<Container> containers;
  containers.reserve(host_ranks.size());
  for (const int other : host_ranks) containers.push_back(card_at(other).container);
  if (!share_a_network_namespace(containers)) {
    const std::optional<std::string> folder = common_folder(containers);
    folder ? connect_through_folder(*folder, host_ranks) : treat_containers_as_nodes(host_ranks);
  }
  has_compared_containers_ = true;
}

void LaunchedJob::treat_containers_as_nodes(const std::vector<int>& host_ranks) {
  if (why_no_network_) throw Error(*why_no_network_);
  for (const int other : host_ranks) {
    if (card_at(other).detector_addresses.empty()) {
      fail(ErrorClass::other,
           "the ranks on {} are in separate network namespaces and share no folder, and rank {} "
           "does not listen on a network; give them one /dev/shm, or each a network interface in a "
           "container of its own",
           host_name(), other);
    }
    network_namespaces_[other] = card_at(other).container.network_namespace;
  }
}

void LaunchedJob::connect_through_folder(const std::string& folder,
                                         const std::vector<int>& host_ranks) {
  network_.listen_in_folder(folder);
  // A rank that has yet to listen would be taken for dead. The failure detector's file is the last
  // it makes.
  for (const int other : host_ranks) {
    const std::string name = detector::local_name(card_at(other));
    while (!has_socket_file(name))
      engine_.progress.wait_until([] { return false; },
                                  engine_.progress.now() + std::chrono::milliseconds(1));
  }
}

}  // namespace troupe

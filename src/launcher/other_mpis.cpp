#include "launcher/other_mpis.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/backlog.h"
#include "base/error.h"
#include "base/listeners.h"
#include "base/log.h"

namespace troupe::launcher {

// With loopback down the port stays 0, where MPICH fails by itself.
void OtherMpis::listen() {
  Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  hold_back_silent_callers(listener.get());
  if (bind(listener.get(), generic, size) != 0 || ::listen(listener.get(), longest_backlog) != 0 ||
      getsockname(listener.get(), generic, &size) != 0)
    return;
  port_ = ntohs(address.sin_port);
  listener_ = std::move(listener);
}

void OtherMpis::set_variables(Environment& environment, int rank) {
  if (ranks_.empty()) listen();
  ranks_.push_back(rank);
  environment["PMI_PORT"] = fmt::format("127.0.0.1:{}", port_);
  environment["PMI_ID"] = std::to_string(first_id_ + rank);
  environment["MPIR_CVAR_PMI_VERSION"] = "1";  // MPICH 5 would not choose between that and PMIx.
  // Open MPI 4 uses PMIx only if it believes in a daemon of its own.
  environment["OMPI_MCA_orte_local_daemon_uri"] = "0.0";
  // There is no such component, so Open MPI cannot start. If PMIx fails too, it prints this name.
  environment["OMPI_MCA_op"] = "Troupe_cannot_run_programs_built_for_Open_MPI";
}

std::optional<int> OtherMpis::take_caller() {
  Descriptor caller(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!caller) return std::nullopt;
  std::array<char, 64> bytes{};
  const ssize_t count = std::max<ssize_t>(recv(caller.get(), bytes.data(), bytes.size(), 0), 0);
  const std::string_view request(bytes.data(), static_cast<std::size_t>(count));
  const auto rank = std::ranges::find_if(ranks_, [&](int each) {
    return request.starts_with(fmt::format("cmd=initack pmiid={}\n", first_id_ + each));
  });
  if (rank == ranks_.end()) {
    log_refusal("a connection to mpirun's PMI port", "it is not from a rank of this job");
    return std::nullopt;
  }
  callers_.push_back(std::move(caller));
  return *rank;
}

std::string refusal_of_mpich(int rank, bool has_mpich_abi) {
  return fmt::format(
      "rank {} on {} has started a program or library that was built for MPICH or Intel MPI, and "
      "would be a world of its own; {}",
      rank, host_name(),
      has_mpich_abi ? "--abi mpich cannot replace an MPI that is linked statically or loaded by "
                      "its path, so load libmpi.so.12 by that name, or build with Troupe's mpicc"
                    : "add --abi mpich, or build it again with Troupe's mpicc or mpifort");
}

std::string refusal_of_open_mpi(int rank) {
  return fmt::format(
      "rank {} on {} has started a program or library that was built for Open MPI, whose binary "
      "interface Troupe does not have; build it again with Troupe's mpicc or mpifort, or use a "
      "build for MPICH with --abi mpich",
      rank, host_name());
}

}  // namespace troupe::launcher

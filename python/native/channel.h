#pragma once

#include <memory>
#include <string>
#include <vector>

#include "boundary.h"

namespace troupe::python {

// What is behind a Python communicator. It has a context of its own, so that arrays never meet the
// messages of MPI code on the same members.
class Channel {
 public:
  // With the engine's lock. The last owner must let go of it with the GIL instead.
  static std::shared_ptr<Channel> open(const Communicator& for_mpi,
                                       CommunicatorRecord::Options record_options, bool is_private,
                                       const Channel* parent = nullptr);
  // With the engine's lock, for a world that has been left but stays open for MPI.
  static void close_all_in(World& world);

  // Fails it for all members, and so too its MPI form and all that have been split from it.
  void abort(std::string_view reason) const;

  const CommunicatorRecord::Options& record_options() const { return members.record()->options; }
  const std::string& name() const { return record_options().name; }
  // The same rank, after a check.
  int checked_rank(int rank, std::string_view noun) const;

  const Communicator for_mpi;
  Communicator members;
  const Communicator payloads;  // For payloads that follow a header.
  const bool is_private;        // A library's own, whose threads may rightly wait for ever.
  collectives::NcclCommunicators nccl_communicators;
  bool is_whole_world = false;  // It has all of its world's members, or all that are left.
  std::uint64_t collective_count = 0;
  std::uint32_t payload_count = 0;
  std::uint64_t split_count = 0;
  std::shared_ptr<const Agreement> shrinking;  // That a call has left unfinished.
  nb::object mpi4py;                           // Made on first need.

 private:
  Channel(const Communicator& for_mpi, CommunicatorRecord::Options record_options, bool is_private);

  std::vector<Context> ancestors_;  // Those that it was split from.
  // MPI code may come to these members only after a method has raised.
  std::shared_ptr<SkipChecker::History> mpi_history_;
};

}  // namespace troupe::python

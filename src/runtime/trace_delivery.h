#pragma once

#include <string>

#include "engine/communicator.h"

namespace troupe {

// Brings the ranks' traces to rank 0, which writes them as one file and prints a summary. It is for
// when all ranks are known to be here, and must last until it is done or the world is disconnected.
class TraceDelivery {
 public:
  TraceDelivery(const Communicator& everyone, std::string path);
  TraceDelivery(const TraceDelivery&) = delete;
  TraceDelivery& operator=(const TraceDelivery&) = delete;

  // So that a mistake in the path does not cost a whole run.
  static void check_path(const std::string& path);

  // A rank that has no trace, or is lost, holds it up only briefly.
  void finish();
  bool is_done() const { return members_.rank() == 0 || send_.is_done; }

 private:
  std::string receive_from(int rank, Time deadline);

  Communicator members_;
  std::string path_;
  std::string own_trace_;
  SendRequest send_;
};

}  // namespace troupe

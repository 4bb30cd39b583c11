#include "runtime/trace_delivery.h"

#include "base/archive.h"
#include "runtime/trace_file.h"

namespace troupe {
namespace {

constexpr std::chrono::seconds time_for_a_trace{5};

}  // namespace

TraceDelivery::TraceDelivery(const Communicator& everyone, std::string path)
    : members_(everyone.world(), everyone.shared_group(),
               for_collectives(internal_context(everyone.context(), InternalUse::trace))),
      path_(std::move(path)),
      own_trace_(to_bytes(Trace::take_from(*everyone.engine().tracer, everyone.world().number))) {
  send_.must_be_stoppable = true;  // Rank 0 may never take it.
  if (members_.rank() != 0)
    members_.start_send(send_, 0, 0, {own_trace_.data(), own_trace_.size()}, SendMode::synchronous);
}

void TraceDelivery::check_path(const std::string& path) { TraceFile file(path); }

std::string TraceDelivery::receive_from(int rank, Time deadline) {
  Engine& engine = members_.engine();
  const Message* message = nullptr;
  engine.progress.wait_until(
      [&] {
        message = engine.messaging.probe({members_.context(), rank, 0});
        return message != nullptr || members_.partner(rank).loss != nullptr;
      },
      deadline);
  if (message == nullptr) return "";
  std::string bytes(message->header.bytes, 0);
  ReceiveRequest receive;
  members_.start_receive(receive, rank, 0, {bytes.data(), bytes.size()});
  engine.progress.wait_until([&] { return receive.is_done; });
  return receive.has_failed ? "" : bytes;
}

void TraceDelivery::finish() {
  Engine& engine = members_.engine();
  if (members_.rank() != 0) {
    engine.progress.wait_until([&] { return is_done(); }, engine.progress.now() + time_for_a_trace);
    return;
  }
  try {
    TraceFile file(path_);
    const auto deadline = engine.progress.now() + time_for_a_trace;
    for (int rank = 0; rank < members_.size(); ++rank) {
      if (const auto trace =
              from_bytes<Trace>(rank == 0 ? own_trace_ : receive_from(rank, deadline)))
        file.add(rank, *trace);
    }
    log_line(file.finish());
  } catch (const Error& error) {  // The job's own work is done, and should not fail for this.
    log_line(error.what());
  }
}

}  // namespace troupe

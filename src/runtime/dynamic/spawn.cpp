#include "runtime/dynamic/spawn.h"

#include <numeric>

#include "base/archive.h"
#include "runtime/dynamic/connecting.h"
#include "runtime/dynamic/spawn_hints.h"

namespace troupe {
namespace {

constexpr int most_children = 4096;  // As mpirun starts.

// The root's part.
class Spawner {
 public:
  explicit Spawner(Process& process) : process_(process) {}

  // Returns how many processes each program asks for.
  std::vector<int> take(std::vector<SpawnArguments> programs) {
    programs_ = std::move(programs);
    std::vector<int> counts(programs_.size());
    std::ranges::transform(programs_, counts.begin(), &SpawnArguments::count);
    const auto total = std::accumulate(counts.begin(), counts.end(), std::int64_t{0});
    if (total < 1 || total > most_children) {
      fail(total < 1 ? ErrorClass::argument : ErrorClass::spawn,
           "the number of processes is {}, but must be from 1 to {}", total, most_children);
    }
    return counts;
  }

  FramedSocket start_children(SocketWaiter& waiter) try {
    const Port port(process_.network().options_for_port(!may_leave_this_host()));
    const std::chrono::seconds timeout(process_.settings().connect_timeout);
    LauncherRequest request{.kind = LauncherRequest::Kind::spawn,
                            .seconds_to_attach = static_cast<int>(timeout.count())};
    for (int number = 0; const SpawnArguments& each : programs_) {
      if (each.count > 0) request.programs.push_back(program_to_spawn(each, number, port.name()));
      ++number;
    }
    call_.emplace(process_.jobs.launcher.start(std::move(request))).show_to(waiter);

    // Another launcher answers as soon as it has started them, and says no more.
    Time deadline = never;
    std::optional<FramedSocket> socket = port.accept(waiter, [&] {
      const LauncherAnswer* answer = call_->answer();
      if (answer == nullptr) return false;
      if (timeout.count() > 0) deadline = std::min(deadline, waiter.now() + timeout);
      return answer->error_class != ErrorClass::success || waiter.now() >= deadline;
    });
    if (!socket) {
      call_->wait(process_.engine);
      throw Error(ErrorClass::spawn, describe_late_children(timeout));
    }
    has_met_children_ = true;
    return std::move(*socket);
  } catch (const Error& error) {
    if (error.error_class() != ErrorClass::other) throw;
    throw Error(ErrorClass::spawn, error.what());  // Such as a lack of descriptors.
  }

  // Returns how many were started of each program. If children have died while they connected, the
  // launcher knows best why.
  std::vector<int> await_verdict(const std::exception_ptr& failure) {
    if (!has_met_children_) std::rethrow_exception(failure);
    const std::vector<int> started = call_->wait(process_.engine).counts;
    if (failure) std::rethrow_exception(failure);
    std::vector<int> counts;
    counts.reserve(programs_.size());
    for (std::size_t next = 0; const SpawnArguments& each : programs_)
      counts.push_back(each.count > 0 ? started.at(next++) : 0);
    return counts;
  }

 private:
  bool may_leave_this_host() const {
    return process_.jobs.launcher.universe().spans_hosts ||
           std::ranges::any_of(programs_, [](const SpawnArguments& each) {
             return each.hints.find("host") != nullptr || each.hints.find("file") != nullptr;
           });
  }

  Process& process_;
  std::vector<SpawnArguments> programs_;
  std::optional<LauncherCall> call_;
  bool has_met_children_ = false;
};

}  // namespace

Communicator spawn_children(Process& process, Communicator& parents, int root,
                            const std::function<std::vector<SpawnArguments>()>& read_arguments,
                            std::vector<bool>& are_started) {
  check_same_call(parents, root, JoiningCall::spawn);
  Spawner spawner(process);
  const auto counts_from_root = [&](const auto& work) {
    return from_bytes<std::vector<int>>(at_root(parents, root, [&] { return to_bytes(work()); }))
        .value();
  };
  const std::vector<int> asked = counts_from_root([&] { return spawner.take(read_arguments()); });
  are_started.assign(static_cast<std::size_t>(std::reduce(asked.begin(), asked.end())), false);

  std::optional<Communicator> children;
  std::optional<World::Use> use;
  std::exception_ptr failure;
  try {
    children =
        join_over_socket(process, parents, root, BridgeSide::first,
                         [&](SocketWaiter& waiter) { return spawner.start_children(waiter); });
    use.emplace(children->world());
  } catch (...) {
    failure = std::current_exception();
  }
  const std::vector<int> started = counts_from_root([&] { return spawner.await_verdict(failure); });
  if (failure) std::rethrow_exception(failure);

  auto first = are_started.begin();
  for (std::size_t program = 0; program < asked.size(); first += asked[program++])
    std::fill_n(first, started[program], true);
  return std::move(*children);
}

}  // namespace troupe

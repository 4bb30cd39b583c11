// Starting, completing and freeing requests: MPI_Start, MPI_Wait, MPI_Test and their variants.
#include <vector>

#include "mpi/entry.h"
#include "mpi/error_codes.h"
#include "mpi/status.h"

namespace troupe::mpi {
namespace {

// Null if there is nothing to wait for.
UserRequest* active(MPI_Request handle) {
  if (TROUPE_IS(handle, MPI_REQUEST_NULL)) return nullptr;
  auto* found = Process::get().handles.find<UserRequest>(number_of(handle));
  UserRequest& request = found != nullptr ? *found : to_request(handle);  // Which refuses it.
  return request.is_active ? &request : nullptr;
}

void raise_errors_on_owner(Call& call, const UserRequest& request) {
  if (request.subject() != nullptr) call.raise_errors_on(*request.subject());
}

// Ends the program's use of a request.
void release(Call& call, UserRequest& request, MPI_Request& handle) {
  const Reference<UserRequest> kept = request;
  call.process.handles.release(request);
  handle = MPI_REQUEST_NULL;
  request.retire();
}

bool is_done_or_interrupted(const UserRequest& request) {
  return request.is_done() || request.is_interrupted();
}

bool is_pending(MPI_Request handle) {
  const UserRequest* request = active(handle);
  return request != nullptr && !is_done_or_interrupted(*request);
}

[[gnu::noinline]] bool has_met_loss(MPI_Request handle) {
  UserRequest* request = active(handle);
  if (request == nullptr || request->communicator() == nullptr || !is_done_or_interrupted(*request))
    return false;
  const std::exception_ptr failure = request->outcome().failure;
  return request->is_interrupted() ||
         (failure && as_error(failure).error_class() == ErrorClass::peer_lost);
}

// Wait, Test and Request_get_status differ only in these.
enum class Style : std::uint8_t { wait, test, peek };

// Returns whether the condition is met, which takes all of the requests or else any one.
template <Style style>
bool await(Call& call, std::span<const MPI_Request> handles, bool needs_all, auto is_met) {
  if constexpr (style != Style::wait) return call.process.engine.progress.test(is_met);
  call.process.engine.progress.block_until(
      is_met,
      [&](Dependencies& dependencies) {
        for (MPI_Request handle : handles) {
          auto* request = call.process.handles.find<UserRequest>(number_of(handle));
          if (request == nullptr || !request->is_active) continue;
          if (!needs_all && is_done_or_interrupted(*request)) return dependencies.clear();
          request->list_dependencies(dependencies);
        }
      },
      2);
  return true;
}

// Takes the outcome of a request, and unless it is pending or this is a peek ends the request.
template <Style style>
Outcome collect_statuses(Call& call, auto& handle) {
  UserRequest* request = active(handle);
  if (request == nullptr) return {.is_of_nothing = true};
  if (!is_done_or_interrupted(*request))
    return {.failure = std::make_exception_ptr(Error(ErrorClass::pending, "it is still under way")),
            .is_pending = true};
  Outcome outcome = request->outcome();
  if (outcome.failure) raise_errors_on_owner(call, *request);
  if (outcome.is_pending) return outcome;
  if constexpr (style != Style::peek) {
    request->is_active = false;
    try {
      if (!request->is_persistent) release(call, *request, handle);
    } catch (const Error&) {
      outcome.failure = std::current_exception();
    }
  }
  return outcome;
}

// Fills an array of statuses. Their error fields are set only if some operation failed.
class Statuses {
 public:
  Statuses(const Call& call, MPI_Status* statuses) : call_(call), statuses_(statuses) {}

  void add(const Outcome& outcome) {
    if (statuses_ != MPI_STATUSES_IGNORE) write_status(statuses_ + count_, outcome);
    if (outcome.failure) {
      const bool is_pending =
          outcome.is_pending && as_error(outcome.failure).error_class() == ErrorClass::pending;
      failures_.emplace_back(count_,
                             is_pending ? MPI_ERR_PENDING : call_.code_for(outcome.failure));
      if (!is_pending && failure_count_++ == 0) first_text_ = text_of_code(failures_.back().second);
    }
    ++count_;
  }

  void conclude() const {
    if (failures_.empty()) return;
    if (statuses_ != MPI_STATUSES_IGNORE) {
      for (MPI_Status& status : std::span(statuses_, count_)) status.MPI_ERROR = MPI_SUCCESS;
      for (const auto& [index, code] : failures_) statuses_[index].MPI_ERROR = code;
    }
    fail(ErrorClass::in_status, "{} of the requests failed; the first says \"{}\"", failure_count_,
         first_text_);
  }

 private:
  const Call& call_;
  MPI_Status* statuses_;
  std::size_t count_ = 0;
  std::size_t failure_count_ = 0;  // Leaving out those that are only pending.
  std::string first_text_;
  std::vector<std::pair<std::size_t, int>> failures_;
};

template <Style style>
void finish_one(Call& call, auto* handle, int* flag, MPI_Status* status) {
  const UserRequest* request = active(output(handle, "request"));
  if (request != nullptr) raise_errors_on_owner(call, *request);
  int& is_finished = output(flag, "flag");
  is_finished = await<style>(call, {handle, 1}, true,
                             [&] { return !request || is_done_or_interrupted(*request); });
  if (!is_finished) return;
  const Outcome outcome = collect_statuses<style>(call, *handle);
  is_finished = !outcome.is_pending;
  conclude(status, outcome);
}

template <Style style>
void finish_all(Call& call, int count, auto* array, int* flag, MPI_Status* statuses) {
  const auto handles = to_array(array, count, "requests");
  int& are_finished = output(flag, "flag");
  for (MPI_Request handle : handles) active(handle);  // A bad one is refused before any wait.
  if (style != Style::wait) call.process.engine.progress.catch_up_for(handles.size());
  auto next = handles.begin();
  std::uint64_t known_epoch = 0;
  are_finished = await<style>(call, handles, true, [&] {
    const std::uint64_t epoch = call.process.engine.faults.failure_epoch();
    // Return as soon as one request has met a failed rank, since the others may not complete until
    // the program recovers.
    if (std::exchange(known_epoch, epoch) != epoch && std::ranges::any_of(handles, has_met_loss))
      return true;
    next = std::find_if(next, handles.end(), is_pending);
    // Another thread may have acknowledged a loss, and so set a receive waiting again.
    if (next == handles.end() && epoch > 0) next = std::ranges::find_if(handles, is_pending);
    return next == handles.end();
  });
  if (!are_finished) return;
  Statuses results(call, statuses);
  for (auto& handle : handles) {
    const Outcome outcome = collect_statuses<style>(call, handle);
    if (outcome.is_pending) are_finished = 0;
    results.add(outcome);
  }
  results.conclude();
}

// Returns the index of a request that is done, MPI_UNDEFINED if none is active, or nothing.
std::optional<int> find_done(std::span<const MPI_Request> handles, std::size_t first = 0) {
  bool any_active = false;
  for (std::size_t count = 0, index = first; count < handles.size(); ++count, ++index) {
    if (index == handles.size()) index = 0;
    const UserRequest* request = active(handles[index]);
    if (request != nullptr && is_done_or_interrupted(*request)) return static_cast<int>(index);
    any_active |= request != nullptr;
  }
  return any_active ? std::nullopt : std::optional(MPI_UNDEFINED);
}

// Searches one array again and again, at a cost that stays in proportion to the work done.
class Search {
 public:
  Search(Engine& engine, std::span<const MPI_Request> handles)
      : engine_(engine), handles_(handles) {}

  // As `find_done`. A loop over a long array goes on from where it left off.
  std::optional<int> find_any() {
    if (handles_.size() <= longest_short_array) return find_done(handles_);
    static thread_local std::size_t next = 0;
    const std::size_t first = next < handles_.size() ? next : 0;
    const std::size_t count = std::min(handles_.size() - first, longest_short_array);
    const int near = find_done(handles_.subspan(first, count)).value_or(MPI_UNDEFINED);
    const std::optional<int> found =
        near != MPI_UNDEFINED ? static_cast<int>(first) + near : find_from(first);
    if (found >= 0) next = static_cast<std::size_t>(*found) + 1;
    return found;
  }

  std::optional<int> find_from(std::size_t first) {
    if (handles_.size() <= longest_short_array) return find_done(handles_, first);
    engine_.progress.catch_up_for(handles_.size(), latest_duration_);
    const Time start = std::chrono::steady_clock::now();
    const std::optional<int> found = find_done(handles_, first);
    latest_duration_ = std::chrono::steady_clock::now() - start;
    return found;
  }

 private:
  static constexpr std::size_t longest_short_array = 256;

  Engine& engine_;
  std::span<const MPI_Request> handles_;
  Duration latest_duration_{};
};

template <Style style>
void finish_any(Call& call, int count, auto* array, int* index, int* flag, MPI_Status* status) {
  const auto handles = to_array(array, count, "requests");
  int& chosen = output(index, "index");
  int& is_finished = output(flag, "flag");
  Search search(call.process.engine, handles);
  std::optional<int> found;
  is_finished =
      await<style>(call, handles, false, [&] { return (found = search.find_any()).has_value(); });
  chosen = found.value_or(MPI_UNDEFINED);
  if (is_finished)
    conclude(status, chosen == MPI_UNDEFINED ? Outcome{.is_of_nothing = true}
                                             : collect_statuses<style>(call, array[chosen]));
}

template <Style style>
void finish_some(Call& call, int count, auto* array, int* done_count, int* done_indices,
                 MPI_Status* statuses) {
  const auto handles = to_array(array, count, "requests");
  int* next_index = to_array(done_indices, count, "indices").data();
  int& total = output(done_count, "count");
  Search search(call.process.engine, handles);
  std::optional<int> first;
  await<style>(call, handles, false, [&] { return (first = search.find_from(0)).has_value(); });
  total = first == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
  if (!first || first == MPI_UNDEFINED) return;

  Statuses results(call, statuses);
  for (int index = *first; index < count; ++index) {
    if (active(array[index]) == nullptr || is_pending(array[index])) continue;
    next_index[total++] = index;
    results.add(collect_statuses<style>(call, array[index]));
  }
  results.conclude();
}

[[gnu::flatten]] void wait(Call& call, MPI_Request* handle, MPI_Status* status) {
  int flag = 0;
  finish_one<Style::wait>(call, handle, &flag, status);
}

[[gnu::flatten]] void wait_all(Call& call, int count, MPI_Request* handles, MPI_Status* statuses) {
  int flag = 0;
  finish_all<Style::wait>(call, count, handles, &flag, statuses);
}

void wait_any(Call& call, int count, MPI_Request* handles, int* index, MPI_Status* status) {
  int flag = 0;
  finish_any<Style::wait>(call, count, handles, index, &flag, status);
}

void peek(Call& call, MPI_Request handle, int* flag, MPI_Status* status) {
  finish_one<Style::peek>(call, &handle, flag, status);
}

void free_request(Call& call, MPI_Request* handle) {
  UserRequest& request = to_request(output(handle, "request"));
  call.process.adopt(request);
  release(call, request, *handle);
}

void cancel(Call& call, const MPI_Request* handle) {
  UserRequest& request = to_request(output(handle, "request"));
  raise_errors_on_owner(call, request);
  if (!request.is_active)
    fail(ErrorClass::request, "the request is not active, so there is nothing to cancel");
  request.cancel();
}

void start_all(Call& call, int count, MPI_Request* handles) {
  for (MPI_Request handle : to_array(handles, count, "requests")) {
    UserRequest& request = to_request(handle);
    raise_errors_on_owner(call, request);
    if (!request.is_persistent || request.is_active) {
      fail(ErrorClass::request,
           request.is_persistent
               ? "the request is active already; complete it first"
               : "the request is not persistent; make it with a call such as MPI_Send_init");
    }
    request.start();
    request.is_active = true;
  }
}

void start_one(Call& call, MPI_Request* handle) { start_all(call, 1, handle); }

}  // namespace

TROUPE_ENTRY(MPI_Wait, 2, wait);
TROUPE_ENTRY(MPI_Waitall, 3, wait_all);
TROUPE_ENTRY(MPI_Waitany, 4, wait_any);
TROUPE_ENTRY(MPI_Waitsome, 5, finish_some<Style::wait>);
TROUPE_ENTRY(MPI_Test, 3, finish_one<Style::test>);
TROUPE_ENTRY(MPI_Testall, 4, finish_all<Style::test>);
TROUPE_ENTRY(MPI_Testany, 5, finish_any<Style::test>);
TROUPE_ENTRY(MPI_Testsome, 5, finish_some<Style::test>);
TROUPE_ENTRY(MPI_Request_get_status, 3, peek);
TROUPE_ENTRY(MPI_Request_get_status_all, 4, finish_all<Style::peek>);
TROUPE_ENTRY(MPI_Request_get_status_any, 5, finish_any<Style::peek>);
TROUPE_ENTRY(MPI_Request_get_status_some, 5, finish_some<Style::peek>);
TROUPE_ENTRY(MPI_Request_free, 1, free_request);
TROUPE_ENTRY(MPI_Cancel, 1, cancel);
TROUPE_ENTRY(MPI_Start, 1, start_one);
TROUPE_ENTRY(MPI_Startall, 2, start_all);

}  // namespace troupe::mpi

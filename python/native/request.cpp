#include "request.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "collectives/nccl/streams.h"
#include "long_wait.h"
#include "runtime/membership.h"

namespace troupe::python {
namespace {

using namespace std::chrono_literals;

// A receive whose message has begun to arrive outlasts its time-out, rather than lose that.
constexpr auto time_for_payload = 10s;

// The requests that nobody may be waiting for. Guarded by the GIL.
struct Watched {
  Doorbell doorbell;
  bool has_completion_thread = false;
  bool is_any_awaited = false;
  std::set<std::shared_ptr<Request>> requests;
};

Watched& watched() {
  static auto& only = *new Watched;
  return only;
}

Request::Clock::time_point deadline_for(Timeout timeout) {
  return timeout ? deadline_after(*timeout) : never;
}

}  // namespace

Request::Request(std::shared_ptr<Channel> channel, const char* call, Type type, Timeout timeout)
    : channel(std::move(channel)), call(call), type_(type), deadline_(deadline_for(timeout)) {}

Request::~Request() {
  if (!task_.has_frame()) return;
  const InEngine in_engine(InEngine::Unchecked{});
  task_ = {};
}

RequestHandle::~RequestHandle() {
  if (!request) return;
  if (is_forked_child()) {
    watched().requests.insert(request);  // Kept, as it cannot be destroyed.
    return;
  }
  const nb::error_scope pending_error;
  try {
    request->abandon();
  } catch (const std::exception&) {  // The interpreter is ending, or the engine has broken down.
    return;
  }
}

void Request::Traced::begin(const char* call) {
  const InEngine in_engine;
  span_ = request_.engine().tracer->begin(call);
}

void Request::Traced::end() const {
  const std::optional<Array>& array = request_.input ? request_.input : request_.output;
  std::size_t bytes = array ? array->buffer.size() : 0;
  for (const Tree& tree :
       request_.input_trees.empty() ? request_.output_trees : request_.input_trees) {
    for (const Metadata& leaf : tree.outline().leaves) bytes += leaf.bytes();
  }
  const InEngine in_engine(InEngine::Unchecked{});
  const bool has_peer = request_.type_ != Type::collective && !request_.dependency.has_any_source;
  request_.engine().tracer->declare(bytes, has_peer ? request_.dependency.member : nullptr);
  request_.engine().tracer->end(span_);
}

void Request::for_each_array(const auto& visit) {
  if (input) visit(*input);
  if (output) visit(*output);
  for (Tree& tree : input_trees) std::ranges::for_each(tree.leaves(), visit);
  for (Tree& tree : output_trees) std::ranges::for_each(tree.leaves(), visit);
}

void Request::take_output(nb::handle out) {
  if (is_container(out)) {
    output_trees.emplace_back(out, Array::Use::output, "out");
  } else {
    output.emplace(out, Array::Use::output);
  }
}

void Request::make_output_a_tree() {
  if (output) output_trees.emplace_back(std::move(*output));
  output.reset();
}

void Request::prepare() {
  for_each_array([this](Array& array) { locate(array); });
  if (input && output && input->overlaps(*output) && input->buffer != output->buffer) {
    // A copy made now could run ahead of the framework's stream.
    if (has_device_array_)
      fail(ErrorClass::argument, "x and out overlap, which on a GPU they may only if they are one");
    snapshot_ = ScratchBuffer::copy_of(pool(), input->buffer);
    input->buffer = snapshot_.buffer();
  }
}

void Request::locate(Array& array) {
  if (!array.metadata().is_on_device || array.buffer.empty()) return;
  array.buffer = Process::get().devices.locate(array.buffer);
  has_device_array_ = true;
  if (array.buffer.device_memory() != nullptr) return;
  fail(ErrorClass::buffer,
       "the array is on a GPU, which Troupe cannot reach; `troupe-info` says why");
}

// _arrays.py has had each framework order this stream after its own work on the array.
Task Request::await_gpus() {
  std::set<device::Gpu*> gpus;
  for_each_array([&](const Array& array) {
    if (const auto* memory = device::Gpu::Memory::of(array.buffer)) gpus.insert(&memory->gpu);
  });
  std::vector<Task> waits;
  waits.reserve(gpus.size());
  for (device::Gpu* gpu : gpus)
    waits.push_back(collectives::wait_for_stream(engine(), gpu, device::legacy_stream()));
  for (const Task& wait : waits) co_await wait;
}

Task Request::supervise(Task task) {
  try {
    co_await task;
  } catch (...) {
    first_error = std::current_exception();
  }
  // The others would wait for ever for a rank that has dropped out, or for its payload.
  if (first_error && type_ != Type::receive) {
    const Error error = as_error(first_error);
    channel->members.revoke({error.error_class(),
                             fmt::format("on rank {}, {}", channel->members.rank(), error.what())});
  }
  snapshot_ = {};
  reach(State::finished);
}

void Request::pause(std::coroutine_handle<> task) {
  paused_ = task;
  ++engine().progress.paused_task_count;
  reach(State::needs_memory);
}

void Request::reach(State state) {
  if (state == State::needs_memory) {
    // Sequentially consistent, because a waiter that is leaving sets `needs_completion_thread_` and
    // then reads this. One of the two must see the other's store.
    state_ = state;
  } else {
    state_.store(state, std::memory_order_release);
  }
  if (is_watched_ || (state == State::needs_memory && needs_completion_thread_))
    watched().doorbell.ring();
}

// With the engine's lock. Returns false if it has come back only because time has passed.
bool Request::advance(Clock::time_point deadline, bool is_first_turn) {
  const auto has_news = [&] {
    const State state = state_.load(std::memory_order_relaxed);
    return state == State::finished || state == State::needs_memory ||
           channel->members.failure() != nullptr;
  };
  const Clock::time_point end_of_turn = (is_first_turn ? began_ : Clock::now()) + LongWait::turn;
  // A wait that has outlasted one turn is not about to end, so it goes straight back to sleep.
  if (!engine().progress.wait_until(has_news,
                                    is_first_turn ? engine().progress.wait_policy() : WaitPolicy(),
                                    std::min(deadline, end_of_turn)) &&
      !engine().progress.test(has_news)) {
    return false;
  }
  if (state_ == State::finished) task_ = {};
  const Failure* failure = channel->members.failure();
  if (failure != nullptr && !failure_ && (state_ != State::finished || first_error))
    failure_ = *failure;
  return true;
}

void Request::make_outputs() {
  output.reset();
  output_trees.clear();
  if (wanted_trees_.empty()) {
    Array::follow(template_array, wanted_);
    output.emplace(wanted_, template_array);
  }
  for (const Outline& wanted : wanted_trees_)
    output_trees.push_back(input_trees.empty() ? Tree(wanted, template_array)
                                               : Tree(wanted, own_input()));
}

void Request::supply_memory() {
  State expected = State::needs_memory;
  if (!state_.compare_exchange_strong(expected, State::allocating)) return;
  std::exception_ptr refusal;
  try {
    make_outputs();
  } catch (const std::exception& error) {
    const auto* raised = dynamic_cast<const nb::python_error*>(&error);
    if (raised != nullptr && !raised->matches(PyExc_Exception)) {  // Such as Ctrl-C.
      state_ = State::needs_memory;
      watch(nb::none());
      watched().doorbell.ring();
      throw;
    }
    const std::string wanted =
        wanted_trees_.empty() ? wanted_.describe() : wanted_trees_[output_trees.size()].describe();
    refusal = std::make_exception_ptr(Error(
        ErrorClass::no_memory, fmt::format("cannot make a {}: {:.1000}", wanted, error.what())));
  }
  const InEngine in_engine;
  try {
    if (output) locate(*output);
    for (Tree& tree : output_trees) {
      for (Array& leaf : tree.leaves()) locate(leaf);
    }
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  if (refusal) first_error = refusal;
  state_ = State::running;
  --engine().progress.paused_task_count;
  paused_.resume();
  // The caller has only just come in, so the progress thread would stand back.
  if (is_watched_ && state_ != State::finished) Process::get().wake_progress_thread();
}

void Request::run_detached(const std::function<Task()>& start) {
  {
    const InEngine in_engine;
    if (channel->members.failure() != nullptr) return;
    task_ = supervise(start());
  }
  watch(nb::none());
}

nb::object Request::wait(Timeout timeout) {
  return as_call(call, [&] {
    const Traced traced(*this, "wait");
    const Clock::time_point deadline = std::min(deadline_, deadline_for(timeout));
    const auto hand_back = [](Request* request) {
      request->needs_completion_thread_ = request->may_allocate;
      if (request->state_ == State::needs_memory) watched().doorbell.ring();
    };
    const std::unique_ptr<Request, decltype(hand_back)> while_waiting(this);
    needs_completion_thread_ = false;
    if (state_ != State::finished) {
      const InEngine in_engine;
      began_ = Clock::now();
      advance(deadline, true);
    }
    return finish_waiting(deadline, deadline == deadline_ && deadline != never);
  });
}

// `may_be_cancelled` says that nobody will wait for this send or receive again.
nb::object Request::finish_waiting(Clock::time_point deadline, bool may_be_cancelled) {
  std::optional<LongWait> long_wait;
  for (bool is_overtime = false; state_ != State::finished && !failure_;) {
    const bool was_paused = state_ == State::needs_memory;
    try {  // Any Python code may run a signal's handler.
      if (was_paused) {
        supply_memory();
      } else if (!long_wait && !channel->is_private) {
        long_wait.emplace(call, deadline != never, [this](Dependencies& dependencies) {
          if (state_ == State::running) dependencies.push_back(dependency);
        });
      }
      if (long_wait) long_wait->look_at_threads();
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    } catch (const nb::python_error& error) {
      if (may_be_cancelled || type_ == Type::collective)
        give_up(ErrorClass::other, "was interrupted", " by " + describe_exception(error.value()));
      throw;
    }
    if (!was_paused && Clock::now() >= deadline) {
      const std::string why = fmt::format(
          "timed out after {:.3g} s", std::chrono::duration<double>(Clock::now() - began_).count());
      if (!may_be_cancelled && type_ != Type::collective)
        raise({ErrorClass::pending, "the wait " + why + "; the request goes on"});
      if (type_ == Type::receive && !std::exchange(is_overtime, true)) {
        if (cancel_receive(ErrorClass::pending, why)) break;
        deadline = Clock::now() + time_for_payload;
      } else if (give_up(ErrorClass::pending, why)) {
        break;
      } else if (state_ != State::finished) {
        raise({ErrorClass::pending,
               "it " + why + "; the message stays queued, and x must not change"});
      }
    }
    if (state_ == State::finished) break;
    const InEngine in_engine;
    advance(deadline, was_paused);
  }
  return conclude();
}

bool Request::cancel_receive(ErrorClass error_class, std::string_view why) {
  const InEngine in_engine;
  if (unmatched_receive == nullptr || !engine().messaging.cancel(*unmatched_receive)) return false;
  first_error =
      std::make_exception_ptr(Error(error_class, fmt::format("it {}, with no message taken", why)));
  engine().progress.wait_until([&] { return state_ == State::finished; });
  return true;
}

void Request::cancel() {
  constexpr std::string_view why = "was cancelled";
  type_ == Type::receive ? cancel_receive(ErrorClass::other, why) : give_up(ErrorClass::other, why);
}

void Request::abandon() {
  if (state_ != State::finished && type_ == Type::receive)
    cancel_receive(ErrorClass::other, "was dropped");
  if (state_ != State::finished) return watch(nb::none());
  if (callbacks_.empty()) watched().requests.erase(shared_from_this());
}

bool Request::give_up(ErrorClass error_class, std::string_view why, std::string_view cause) {
  watch(nb::none());
  if (cancel_receive(error_class, why)) return true;
  const InEngine in_engine;
  const Communicator& members = channel->members;
  if (state_ == State::finished || type_ == Type::send) return false;
  std::vector<std::ptrdiff_t> awaited;
  for (const PeerId peer : Process::get().diagnosis.mismatches.awaited_in(members.context()))
    awaited.push_back(std::ranges::find(members.group().peers(), peer) -
                      members.group().peers().begin());
  const std::string whom =
      awaited.empty() ? "" : fmt::format(" while waiting for rank {}", fmt::join(awaited, " and "));
  const Failure own{error_class,
                    fmt::format("rank {} {} in {}{}{}, so this communicator has failed",
                                members.rank(), why, call, cause, whom)};
  members.revoke(own);
  if (!failure_) failure_ = members.failure() != nullptr ? *members.failure() : own;
  return true;
}

nb::object Request::conclude() {
  if (state_ != State::finished) {
    watch(nb::none());
  } else if (may_allocate && callbacks_.empty()) {
    watched().requests.erase(shared_from_this());
  }
  if (!failure_ && first_error) {
    const InEngine in_engine;
    advance({}, true);  // To learn who was lost.
  }
  if (failure_) raise(failure_->error());
  if (first_error) raise(as_error(first_error));
  if (!result_) {
    nb::object made = make_result            ? make_result()
                      : output               ? output->result()
                      : output_trees.empty() ? nb::none()
                                             : output_trees.front().result();
    if (!result_) result_ = std::move(made);
  }
  if (misfit.empty()) return result_;
  try {
    raise({ErrorClass::not_same, misfit + "; the message is this error's `received`"});
  } catch (nb::python_error& error) {
    error.value().attr("received") = result_;
    throw;
  }
}

void Request::raise(const Error& error) const {
  const bool names_channel =
      std::string_view(error.what()).find(channel->name()) != std::string::npos;
  python::raise(names_channel ? call : fmt::format("{} on {}", call, channel->name()), error,
                failure_ ? failure_->lost_rank : Failure::nobody);
}

bool Request::is_done() {
  supply_memory();
  if (state_ != State::finished) {
    const InEngine in_engine;
    advance({}, true);
  }
  return state_ == State::finished || failure_ || seconds_left() == 0.0;
}

Timeout Request::seconds_left() const {
  if (deadline_ == never) return std::nullopt;
  return std::max(std::chrono::duration<double>(deadline_ - Clock::now()).count(), 0.0);
}

void Request::register_for_completion() {
  watched().requests.insert(shared_from_this());
  if (!std::exchange(watched().has_completion_thread, true))
    nb::module_::import_("troupe._completion").attr("start")();
}

void Request::watch(nb::object on_done) {
  const bool is_awaited = !on_done.is_none();
  if (!is_awaited && (state_ == State::finished || is_watched_)) return;
  if (is_awaited) callbacks_.push_back(std::move(on_done));
  register_for_completion();
  const bool must_begin_looking = is_awaited && !std::exchange(watched().is_any_awaited, true);
  const InEngine in_engine;
  is_watched_ = true;
  if (state_ != State::running || must_begin_looking) watched().doorbell.ring();
  if (is_awaited) Process::get().wake_progress_thread();
}

int Request::completion_descriptor() { return watched().doorbell.descriptor(); }

bool Request::complete_all(bool is_overdue) {
  Watched& all = watched();
  all.doorbell.silence();
  // Other threads may add to the set whenever we let go of the GIL.
  for (const std::shared_ptr<Request>& request :
       std::vector(all.requests.begin(), all.requests.end())) {
    bool is_done = true;
    try {
      request->supply_memory();
      // A failure does not ring the doorbell while a transfer to a stalled member is still under
      // way.
      is_done = request->state_ == State::finished ||
                (is_overdue && !request->callbacks_.empty() && request->is_done());
    } catch (const Error&) {  // The engine has broken down, as the request's `wait` will say.
      request->is_watched_ = true;
    }
    if (request->state_ == State::finished) all.requests.erase(request);
    if (!is_done) continue;
    for (const nb::object& callback : std::exchange(request->callbacks_, {})) callback();
  }
  if (is_overdue) {
    all.is_any_awaited = std::ranges::any_of(
        all.requests, [](auto& request) { return !request->callbacks_.empty(); });
  }
  return all.is_any_awaited;
}

}  // namespace troupe::python

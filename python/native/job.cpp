#include "job.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "collectives/device/streams.h"
#include "long_wait.h"
#include "runtime/membership.h"

namespace troupe::python {
namespace {

using namespace std::chrono_literals;

// A receive whose message has begun to arrive outlasts its time-out, rather than lose that.
constexpr auto time_for_payload = 10s;

// The jobs that nobody may be waiting for. Guarded by the GIL.
struct Watched {
  Doorbell doorbell;
  bool has_attendant = false;
  bool is_any_awaited = false;
  std::set<std::shared_ptr<Job>> jobs;
};

Watched& watched() {
  static auto& only = *new Watched;
  return only;
}

Job::Clock::time_point deadline_for(Timeout timeout) {
  return timeout ? deadline_after(*timeout) : Engine::never;
}

}  // namespace

Job::Job(std::shared_ptr<Channel> channel, const char* call, Sort sort, Timeout timeout)
    : channel(std::move(channel)), call(call), sort_(sort), deadline_(deadline_for(timeout)) {}

Job::~Job() {
  if (!task_.has_frame()) return;
  const InEngine in_engine(InEngine::Unchecked{});
  task_ = {};
}

Request::~Request() {
  if (!job) return;
  if (is_forked_child()) {
    watched().jobs.insert(job);  // Kept, as it cannot be destroyed.
    return;
  }
  const nb::error_scope pending_error;
  try {
    job->abandon();
  } catch (const std::exception&) {  // The interpreter is ending, or the engine has broken down.
    return;
  }
}

void Job::Traced::begin(const char* call) {
  const InEngine in_engine;
  span_ = job_.engine().tracer->begin(call);
}

void Job::Traced::end() const {
  const std::optional<Array>& array = job_.input ? job_.input : job_.output;
  const std::size_t bytes = array ? array->buffer.size() : 0;
  const InEngine in_engine(InEngine::Unchecked{});
  const bool has_peer = job_.sort_ != Sort::collective && !job_.need.has_any_source;
  job_.engine().tracer->declare(bytes, 0, has_peer ? std::optional(job_.need.peer) : std::nullopt);
  job_.engine().tracer->end(span_);
}

void Job::prepare() {
  if (input) locate(*input);
  if (output) locate(*output);
  if (input && output && input->overlaps(*output) && input->buffer != output->buffer) {
    if (has_device_array_)
      fail(ErrorClass::argument, "x and out overlap, which on a GPU they may only if they are one");
    snapshot_ = Scratch(pool(), input->buffer.size());
    input->buffer.read(0, snapshot_.bytes());
    input->buffer = snapshot_.bytes();
  }
}

void Job::locate(Array& array) {
  if (!array.label().is_on_device || array.buffer.size() == 0) return;
  array.buffer = Process::get().devices.locate(array.buffer);
  has_device_array_ = true;
  if (array.buffer.foreign_memory() != nullptr) return;
  fail(ErrorClass::buffer,
       "the array is on a GPU, which Troupe cannot reach; `troupe-info` says why");
}

// _arrays.py has had each framework order this stream after its own work on the array.
Task Job::await_gpus() {
  std::vector<Task> waits;
  for (const std::optional<Array>* array : {&input, &output}) {
    const auto* memory = *array ? device::Gpu::Memory::of((*array)->buffer) : nullptr;
    if (memory != nullptr)
      waits.push_back(
          collectives::wait_for_stream(engine(), &memory->gpu, device::legacy_stream()));
  }
  for (const Task& wait : waits) co_await wait;
}

Task Job::supervise(Task task) {
  try {
    co_await task;
  } catch (...) {
    verdict = std::current_exception();
  }
  // The others would wait for ever for a rank that has dropped out, or for its payload.
  if (verdict && sort_ != Sort::receive) {
    const Error error = as_error(verdict);
    channel->members.revoke({error.error_class(),
                             fmt::format("on rank {}, {}", channel->members.rank(), error.what())});
  }
  snapshot_ = {};
  reach(Stage::finished);
}

void Job::pause(std::coroutine_handle<> task) {
  paused_ = task;
  ++engine().witness().errands;
  reach(Stage::needs_memory);
}

void Job::reach(Stage stage) {
  if (stage == Stage::needs_memory) {
    stage_ = stage;  // In full order with `needs_attendant_`, which a waiter sets as it leaves.
  } else {
    stage_.store(stage, std::memory_order_release);
  }
  if (is_watched_ || (stage == Stage::needs_memory && needs_attendant_)) watched().doorbell.ring();
}

// With the engine's lock. Returns false if it has come back only because time has passed.
bool Job::advance(Clock::time_point deadline, bool is_first_turn) {
  const auto has_news = [&] {
    const Stage stage = stage_.load(std::memory_order_relaxed);
    return stage == Stage::finished || stage == Stage::needs_memory ||
           channel->members.failure() != nullptr;
  };
  const Clock::time_point end_of_turn = (is_first_turn ? began_ : Clock::now()) + LongWait::turn;
  // A wait that has outlasted one turn is not about to end, so it goes straight back to sleep.
  if (!engine().wait_until(has_news, is_first_turn ? engine().patience() : Patience(),
                           std::min(deadline, end_of_turn)) &&
      !engine().test(has_news)) {
    return false;
  }
  if (stage_ == Stage::finished) task_ = {};
  const Failure* failure = channel->members.failure();
  if (failure != nullptr && !failure_ && (stage_ != Stage::finished || verdict))
    failure_ = *failure;
  return true;
}

void Job::supply_memory() {
  Stage expected = Stage::needs_memory;
  if (!stage_.compare_exchange_strong(expected, Stage::allocating)) return;
  std::exception_ptr refusal;
  try {
    if (output) unfit_output.emplace(output->object(), Array::Use::input);
    wanted_.kind = Array::kind_of(template_array, wanted_.kind);
    output.emplace(wanted_, template_array);
  } catch (const std::exception& error) {
    const auto* raised = dynamic_cast<const nb::python_error*>(&error);
    if (raised != nullptr && !raised->matches(PyExc_Exception)) {  // Such as Ctrl-C.
      stage_ = Stage::needs_memory;
      watch(nb::none());
      watched().doorbell.ring();
      throw;
    }
    refusal = std::make_exception_ptr(
        Error(ErrorClass::no_memory,
              fmt::format("cannot make a {}: {:.1000}", wanted_.describe(), error.what())));
  }
  const InEngine in_engine;
  try {
    if (output) locate(*output);
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  if (refusal) verdict = refusal;
  stage_ = Stage::running;
  --engine().witness().errands;
  paused_.resume();
  // The caller has only just come in, so the progress thread would stand back.
  if (is_watched_ && stage_ != Stage::finished) Process::get().summon_progress_thread();
}

void Job::run_unattended(const std::function<Task()>& start) {
  {
    const InEngine in_engine;
    if (channel->members.failure() != nullptr) return;
    task_ = supervise(start());
  }
  watch(nb::none());
}

nb::object Job::wait(Timeout timeout) {
  return as_call(call, [&] {
    const Traced traced(*this, "wait");
    const Clock::time_point deadline = std::min(deadline_, deadline_for(timeout));
    const auto hand_back = [](Job* job) {
      job->needs_attendant_ = job->may_allocate;
      if (job->stage_ == Stage::needs_memory) watched().doorbell.ring();
    };
    const std::unique_ptr<Job, decltype(hand_back)> while_waiting(this);
    needs_attendant_ = false;
    if (stage_ != Stage::finished) {
      const InEngine in_engine;
      began_ = Clock::now();
      advance(deadline, true);
    }
    return finish_waiting(deadline, deadline == deadline_ && deadline != Engine::never);
  });
}

// A send or receive that `may_be_called_off` has nobody to wait for it again.
nb::object Job::finish_waiting(Clock::time_point deadline, bool may_be_called_off) {
  std::optional<LongWait> long_wait;
  for (bool is_overtime = false; stage_ != Stage::finished && !failure_;) {
    const bool was_paused = stage_ == Stage::needs_memory;
    try {  // Any Python code may run a signal's handler.
      if (was_paused) {
        supply_memory();
      } else if (!long_wait && !channel->is_private) {
        long_wait.emplace(call, deadline != Engine::never, [this](Needs& needs) {
          if (stage_ == Stage::running) needs.push_back(need);
        });
      }
      if (long_wait) long_wait->look_at_threads();
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    } catch (const nb::python_error& error) {
      if (may_be_called_off || sort_ == Sort::collective)
        give_up(ErrorClass::other, "was interrupted", " by " + describe_exception(error.value()));
      throw;
    }
    if (!was_paused && Clock::now() >= deadline) {
      const std::string why = fmt::format(
          "timed out after {:.3g} s", std::chrono::duration<double>(Clock::now() - began_).count());
      if (!may_be_called_off && sort_ != Sort::collective)
        raise({ErrorClass::pending, "the wait " + why + "; the request goes on"});
      if (sort_ == Sort::receive && !std::exchange(is_overtime, true)) {
        if (call_off_receive(ErrorClass::pending, why)) break;
        deadline = Clock::now() + time_for_payload;
      } else if (give_up(ErrorClass::pending, why)) {
        break;
      } else if (stage_ != Stage::finished) {
        raise({ErrorClass::pending,
               "it " + why + "; the message stays queued, and x must not change"});
      }
    }
    if (stage_ == Stage::finished) break;
    const InEngine in_engine;
    advance(deadline, was_paused);
  }
  return conclude();
}

bool Job::call_off_receive(ErrorClass error_class, std::string_view why) {
  const InEngine in_engine;
  if (unmatched_receive == nullptr || !engine().cancel(*unmatched_receive)) return false;
  verdict =
      std::make_exception_ptr(Error(error_class, fmt::format("it {}, with no message taken", why)));
  engine().wait_until([&] { return stage_ == Stage::finished; });
  return true;
}

void Job::cancel() {
  constexpr std::string_view why = "was cancelled";
  sort_ == Sort::receive ? call_off_receive(ErrorClass::other, why)
                         : give_up(ErrorClass::other, why);
}

void Job::abandon() {
  if (stage_ != Stage::finished && sort_ == Sort::receive)
    call_off_receive(ErrorClass::other, "was dropped");
  if (stage_ != Stage::finished) return watch(nb::none());
  if (callbacks_.empty()) watched().jobs.erase(shared_from_this());
}

bool Job::give_up(ErrorClass error_class, std::string_view why, std::string_view cause) {
  watch(nb::none());
  if (call_off_receive(error_class, why)) return true;
  const InEngine in_engine;
  const Communicator& members = channel->members;
  if (stage_ == Stage::finished || sort_ == Sort::send) return false;
  std::vector<std::ptrdiff_t> awaited;
  for (const PeerId peer : engine().auditor().awaited_in(members.context()))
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

nb::object Job::conclude() {
  if (stage_ != Stage::finished) {
    watch(nb::none());
  } else if (may_allocate && callbacks_.empty()) {
    watched().jobs.erase(shared_from_this());
  }
  if (!failure_ && verdict) {
    const InEngine in_engine;
    advance({}, true);  // To learn who was lost.
  }
  if (failure_) raise(failure_->error());
  if (verdict) raise(as_error(verdict));
  if (!result_) {
    nb::object made = make_result ? make_result() : output ? output->result() : nb::none();
    if (!result_) result_ = std::move(made);
  }
  if (!unfit_output) return result_;
  try {
    raise({ErrorClass::not_same,
           fmt::format("rank {} sent a {}, but out is a {}; the message is this error's `received`",
                       source, output->label().describe(), unfit_output->label().describe())});
  } catch (nb::python_error& error) {
    error.value().attr("received") = result_;
    throw;
  }
}

void Job::raise(const Error& error) const {
  const bool names_channel =
      std::string_view(error.what()).find(channel->name()) != std::string::npos;
  python::raise(names_channel ? call : fmt::format("{} on {}", call, channel->name()), error,
                failure_ ? failure_->lost_rank : Failure::nobody);
}

bool Job::is_done() {
  supply_memory();
  if (stage_ != Stage::finished) {
    const InEngine in_engine;
    advance({}, true);
  }
  return stage_ == Stage::finished || failure_ || seconds_left() == 0.0;
}

Timeout Job::seconds_left() const {
  if (deadline_ == Engine::never) return std::nullopt;
  return std::max(std::chrono::duration<double>(deadline_ - Clock::now()).count(), 0.0);
}

void Job::introduce_to_attendant() {
  watched().jobs.insert(shared_from_this());
  if (!std::exchange(watched().has_attendant, true))
    nb::module_::import_("troupe._attendant").attr("start")();
}

void Job::watch(nb::object on_done) {
  const bool is_awaited = !on_done.is_none();
  if (!is_awaited && (stage_ == Stage::finished || is_watched_)) return;
  if (is_awaited) callbacks_.push_back(std::move(on_done));
  introduce_to_attendant();
  const bool must_begin_looking = is_awaited && !std::exchange(watched().is_any_awaited, true);
  const InEngine in_engine;
  is_watched_ = true;
  if (stage_ != Stage::running || must_begin_looking) watched().doorbell.ring();
  if (is_awaited) Process::get().summon_progress_thread();
}

int Job::attendant_descriptor() { return watched().doorbell.descriptor(); }

bool Job::attend_to_all(bool is_overdue) {
  Watched& all = watched();
  all.doorbell.silence();
  // Other threads may add to the set whenever we let go of the GIL.
  for (const std::shared_ptr<Job>& job : std::vector(all.jobs.begin(), all.jobs.end())) {
    bool is_done = true;
    try {
      job->supply_memory();
      // A failure rings nothing while a transfer to a stalled member is still under way.
      is_done = job->stage_ == Stage::finished ||
                (is_overdue && !job->callbacks_.empty() && job->is_done());
    } catch (const Error&) {  // The engine has broken down, as the job's `wait` will say.
      job->is_watched_ = true;
    }
    if (job->stage_ == Stage::finished) all.jobs.erase(job);
    if (!is_done) continue;
    for (const nb::object& callback : std::exchange(job->callbacks_, {})) callback();
  }
  if (is_overdue) {
    all.is_any_awaited =
        std::ranges::any_of(all.jobs, [](auto& job) { return !job->callbacks_.empty(); });
  }
  return all.is_any_awaited;
}

}  // namespace troupe::python

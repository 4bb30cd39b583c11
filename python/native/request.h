#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "channel.h"
#include "collectives/team.h"
#include "tree.h"

namespace troupe::python {

using Timeout = std::optional<double>;

// One call on a communicator, from its start until nothing will touch its arrays again, which after
// a failure may be later than the caller waits.
//
// Its task runs in the engine, on whichever thread is there, and so without the GIL. When it needs
// Python it pauses, and is served by the thread that waits for it, or else by the completion
// thread (_completion.py).
class Request : public std::enable_shared_from_this<Request> {
 public:
  enum class Type : std::uint8_t { send, receive, collective };
  using Clock = std::chrono::steady_clock;

  Request(std::shared_ptr<Channel> channel, const char* call, Type type, Timeout timeout);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request();

  // With the GIL:

  // For a call that learns only later whether one array or a tree is coming.
  void take_output(nb::handle out);
  // Runs the task that `start()` gives. Returns the result if blocking, or else a handle.
  template <typename Start>
  nb::object run(bool is_blocking, const Start& start);
  // The same for a task whose outcome nobody wants. On a failed communicator it does nothing.
  void run_detached(const std::function<Task()>& start);
  nb::object wait(Timeout timeout);
  bool is_done();
  Timeout seconds_left() const;
  // Cancels a receive that has no message yet, and fails a collective.
  void cancel();
  // Nobody wants its result. A receive is cancelled if it can be, and all else goes on.
  void abandon();
  // Hands it to the completion thread, which calls `on_done` unless that is None.
  void watch(nb::object on_done);
  static int completion_descriptor();
  // Returns whether some request may be awaited. If so, call it as overdue now and then.
  static bool complete_all(bool is_overdue);

  // For its task:

  Engine& engine() const { return channel->members.engine(); }
  Pool& pool() const { return engine().pool(); }
  bool has_device_array() const { return has_device_array_; }
  // Done once the frameworks' streams have finished with the arrays.
  Task await_streams() { return has_device_array_ ? await_gpus() : Task(); }
  // Allocating takes the GIL, so the task pauses for it.
  struct Allocation : std::suspend_always {
    void await_suspend(std::coroutine_handle<> task) const { request->pause(task); }
    Request* request;
  };
  // Awaiting these makes a fresh `output` or `output_trees`, or else sets `first_error`.
  Allocation allocate(const Metadata& metadata) {
    wanted_ = metadata;
    return {{}, this};
  }
  Allocation allocate_trees(std::span<const Outline> outlines) {
    wanted_trees_ = outlines;
    return {{}, this};
  }
  // For an `out` of one array, once it turns out that a tree is coming.
  void make_output_a_tree();
  // The only input tree, or else this rank's part. Fresh output trees are modelled on it.
  Tree& own_input() {
    return input_trees[input_trees.size() > 1 ? static_cast<std::size_t>(channel->members.rank())
                                              : 0];
  }
  // Another request's task may await it.
  const Task& task() const { return task_; }

  const std::shared_ptr<Channel> channel;
  const char* const call;
  std::optional<Array> input;
  std::optional<Array> output;
  // In place of those: one tree, or for a list of parts one for each rank.
  std::vector<Tree> input_trees;
  std::vector<Tree> output_trees;
  bool may_allocate = false;
  nb::object template_array = nb::none();  // A fresh output is of its kind, if it is an array.
  // Why a message is not what the receive has asked for. It then goes in the error.
  std::string misfit;
  nb::object companion;  // The handle of the send that goes with this receive.
  collectives::FirstError first_error;
  ReceiveRequest* unmatched_receive = nullptr;  // While it can be cancelled.
  int source = 0;
  Dependency dependency;                    // What it waits for, in the caller's terms.
  std::function<nb::object()> make_result;  // If that is not the output.

 private:
  enum class State : std::uint8_t { running, needs_memory, allocating, finished };

  // Puts a call in the timeline, if there is one.
  class Traced {
   public:
    Traced(const Request& request, const char* call) : request_(request) {
      if (request.engine().tracer) [[unlikely]]
        begin(call);
    }
    Traced(const Traced&) = delete;
    Traced& operator=(const Traced&) = delete;
    ~Traced() {
      if (span_ != 0) [[unlikely]]
        end();
    }

   private:
    void begin(const char* call);
    void end() const;

    const Request& request_;
    std::uint64_t span_ = 0;
  };

  void register_for_completion();
  void for_each_array(const auto& visit);
  void prepare();
  void make_outputs();
  void locate(Array& array);
  Task await_gpus();
  Task supervise(Task task);
  void pause(std::coroutine_handle<> task);
  void reach(State state);
  bool advance(Clock::time_point deadline, bool is_first_turn);
  void supply_memory();
  nb::object finish_waiting(Clock::time_point deadline, bool may_be_cancelled);
  // For a caller that will wait no longer. Each returns whether that has ended the request.
  bool cancel_receive(ErrorClass error_class, std::string_view why);
  bool give_up(ErrorClass error_class, std::string_view why, std::string_view cause = {});
  nb::object conclude();
  [[noreturn]] void raise(const Error& error) const;

  Type type_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point deadline_;
  std::atomic<State> state_ = State::running;
  bool has_device_array_ = false;
  std::atomic<bool> is_watched_ = false;  // The completion thread must hear of its end.
  std::atomic<bool> needs_completion_thread_ =
      false;  // For memory, as no thread is waiting for it.
  Task task_;
  ScratchBuffer snapshot_;  // Of an input that the output overlaps.
  std::coroutine_handle<> paused_;
  Metadata wanted_;
  std::span<const Outline> wanted_trees_;
  std::optional<Failure> failure_;  // Of the communicator, if that has ended the wait.
  nb::object result_;
  std::vector<nb::object> callbacks_;
};

// The object that Python sees as troupe.Request.
struct RequestHandle {
  explicit RequestHandle(std::shared_ptr<Request> request) : request(std::move(request)) {}
  RequestHandle(RequestHandle&&) = default;
  RequestHandle& operator=(RequestHandle&&) = delete;
  ~RequestHandle();

  std::shared_ptr<Request> request;
};

template <typename Start>
nb::object Request::run(bool is_blocking, const Start& start) {
  const Traced traced(*this, call);
  if (!is_blocking && may_allocate) {
    if (!output && input_trees.empty() && template_array.is_none())
      template_array = Array::current_gpus();
    register_for_completion();
    needs_completion_thread_ = true;
  }
  {
    const InEngine in_engine;
    if (const Failure* failure = channel->members.failure()) {
      failure_ = *failure;
      state_ = State::finished;
    } else {
      prepare();
      task_ = supervise(start());
      if (is_blocking) advance(deadline_, true);
    }
  }
  if (is_blocking || failure_) return finish_waiting(deadline_, true);
  return nb::cast(RequestHandle(shared_from_this()));
}

}  // namespace troupe::python

#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "array.h"
#include "channel.h"
#include "collectives/team.h"

namespace troupe::python {

using Timeout = std::optional<double>;

// One call on a communicator, from its start until nothing will touch its arrays again, which after
// a failure may be later than the caller waits.
//
// Its task runs in the engine, on whichever thread is there, and so without the GIL. When it needs
// Python it leaves word for the thread that waits for it, or else for the attendant
// (_attendant.py).
class Job : public std::enable_shared_from_this<Job> {
 public:
  enum class Sort : std::uint8_t { send, receive, collective };
  using Clock = Engine::Clock;

  Job(std::shared_ptr<Channel> channel, const char* call, Sort sort, Timeout timeout);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  // With the GIL:

  // Runs the task that `start()` gives. One returns the result, and the other a Request.
  template <typename Start>
  nb::object run(bool is_blocking, const Start& start);
  // The same for a task whose outcome nobody wants. On a failed communicator it does nothing.
  void run_unattended(const std::function<Task()>& start);
  nb::object wait(Timeout timeout);
  bool is_done();
  Timeout seconds_left() const;
  // Calls off a receive that has no message yet, and fails a collective.
  void cancel();
  // Nobody wants its result. A receive is called off if it can be, and all else goes on.
  void abandon();
  // Hands it to the attendant, which calls `on_done` unless that is None.
  void watch(nb::object on_done);
  static int attendant_descriptor();
  // Returns whether some job may be awaited. If so, call it as overdue now and then.
  static bool attend_to_all(bool is_overdue);

  // For its task:

  Engine& engine() const { return channel->members.engine(); }
  Pool& pool() const { return engine().pool(); }
  bool has_device_array() const { return has_device_array_; }
  // Done once the frameworks' streams have finished with the arrays.
  Task await_streams() { return has_device_array_ ? await_gpus() : Task(); }
  // Awaiting it makes a fresh `output`, or leaves none and sets the verdict.
  auto allocate(const Label& label) {
    struct Pause : std::suspend_always {
      void await_suspend(std::coroutine_handle<> task) const { job->pause(task); }
      Job* job;
    };
    wanted_ = label;
    return Pause{{}, this};
  }

  const std::shared_ptr<Channel> channel;
  const char* const call;
  std::optional<Array> input;
  std::optional<Array> output;
  bool may_allocate = false;
  nb::object template_array = nb::none();  // A fresh output is of its kind, if it is an array.
  // Where `out` does not fit what arrives, it moves here, and the message goes in the error.
  std::optional<Array> unfit_output;
  collectives::Verdict verdict;
  ReceiveRequest* unmatched_receive = nullptr;  // While it can be called off.
  int source = 0;
  Need need;                                // What it waits for, in the caller's terms.
  std::function<nb::object()> make_result;  // If that is not the output.

 private:
  enum class Stage : std::uint8_t { running, needs_memory, allocating, finished };

  // Puts a call in the timeline, if there is one.
  class Traced {
   public:
    Traced(const Job& job, const char* call) : job_(job) {
      if (job.engine().tracer) [[unlikely]]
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

    const Job& job_;
    std::uint64_t span_ = 0;
  };

  void introduce_to_attendant();
  void prepare();
  void locate(Array& array);
  Task await_gpus();
  Task supervise(Task task);
  void pause(std::coroutine_handle<> task);
  void reach(Stage stage);
  bool advance(Clock::time_point deadline, bool is_first_turn);
  void supply_memory();
  nb::object finish_waiting(Clock::time_point deadline, bool may_be_called_off);
  // For a caller that will wait no longer. Each returns whether that has ended the job.
  bool call_off_receive(ErrorClass error_class, std::string_view why);
  bool give_up(ErrorClass error_class, std::string_view why, std::string_view cause = {});
  nb::object conclude();
  [[noreturn]] void raise(const Error& error) const;

  Sort sort_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point deadline_;
  std::atomic<Stage> stage_ = Stage::running;
  bool has_device_array_ = false;
  std::atomic<bool> is_watched_ = false;       // The attendant must hear of its end.
  std::atomic<bool> needs_attendant_ = false;  // For memory, as no thread is waiting for it.
  Task task_;
  Scratch snapshot_;  // Of an input that the output overlaps.
  std::coroutine_handle<> paused_;
  Label wanted_;
  std::optional<Failure> failure_;  // Of the communicator, if that has ended the wait.
  nb::object result_;
  std::vector<nb::object> callbacks_;
};

// A Job in Python's hands.
struct Request {
  explicit Request(std::shared_ptr<Job> job) : job(std::move(job)) {}
  Request(Request&&) = default;
  Request& operator=(Request&&) = delete;
  ~Request();

  std::shared_ptr<Job> job;
};

template <typename Start>
nb::object Job::run(bool is_blocking, const Start& start) {
  const Traced traced(*this, call);
  if (!is_blocking && may_allocate) {
    if (!output && template_array.is_none()) template_array = Array::current_gpus();
    introduce_to_attendant();
    needs_attendant_ = true;
  }
  {
    const InEngine in_engine;
    if (const Failure* failure = channel->members.failure()) {
      failure_ = *failure;
      stage_ = Stage::finished;
    } else {
      prepare();
      task_ = supervise(start());
      if (is_blocking) advance(deadline_, true);
    }
  }
  if (is_blocking || failure_) return finish_waiting(deadline_, true);
  return nb::cast(Request(shared_from_this()));
}

}  // namespace troupe::python

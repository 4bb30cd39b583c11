#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "base/clock.h"
#include "base/system.h"
#include "transport/tcp/outbox.h"

namespace troupe::tcp {

// A thread that writes the frames which the engine has left in an outbox, so that none waits for a
// program that has gone off to compute. It touches nothing else, and so needs no lock of the
// engine's. It is started when it is first needed, and sleeps on a timer.
class BackgroundWriter {
 public:
  static constexpr const char* thread_name = "troupe-tcp";

  BackgroundWriter() = default;
  BackgroundWriter(const BackgroundWriter&) = delete;
  BackgroundWriter& operator=(const BackgroundWriter&) = delete;
  ~BackgroundWriter() { stop(); }

  // From that time on the thread writes what is in the outbox, until all has gone. A later call
  // replaces the time. Returns false if the process has no room for a thread.
  bool write_at(Outbox& outbox, Time time);
  // For good. The outboxes must last until then.
  void stop();

 private:
  struct Turn {
    Time time;
    Duration pause{};  // Before it, if the socket was full.
  };

  bool start();
  void run();
  void write_due_outboxes(std::unique_lock<std::mutex>& lock);
  void wake_by(Time time);

  Descriptor timer_;
  std::thread thread_;
  std::mutex mutex_;  // Guards the rest.
  std::map<Outbox*, Turn> turns_;
  Time alarm_ = never;
  bool is_stopped_ = false;
};

}  // namespace troupe::tcp

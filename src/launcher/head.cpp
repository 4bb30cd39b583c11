#include "launcher/head.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <thread>

#include "base/exit_status.h"
#include "base/settings.h"
#include "launcher/referee.h"
#include "launcher/screen.h"

namespace troupe::launcher {
namespace {

class Head {
 public:
  Head(int rank_count, Descriptor agent)
      : agent_(std::move(agent)), notes_(agent_.get()), referee_(rank_count) {}

  int run() {
    for (const std::string& warning : unknown_setting_warnings(environ)) screen_.say(warning);
    // Writing output can block for as long as a pager likes, so signals get a thread of their own.
    std::thread([this] { forward_signals(); }).detach();
    for (bool is_open = true; is_open;) {
      const bool reads_input = wants_input_ && is_in_foreground();
      std::array<pollfd, 2> ready{
          {{agent_.get(), POLLIN}, {reads_input ? STDIN_FILENO : -1, POLLIN}}};
      poll(ready.data(), ready.size(),
           wants_input_ && !reads_input ? foreground_check_milliseconds : -1);
      if (ready[1].revents != 0) forward_input();
      if (ready[0].revents != 0) is_open = notes_.read();
      while (const std::optional<Note> note = notes_.next()) hear(*note);
    }
    if (signal_ != 0) return exit_status_for_signal(signal_);
    if (!referee_.all_have_exited()) {
      announce(referee_.end_job(1, fmt::format("the launcher's agent on {} died", host_name())));
    }
    return referee_.exit_status();
  }

 private:
  static constexpr int foreground_check_milliseconds = 200;

  // A job in the background must leave the terminal's input to the shell.
  static bool is_in_foreground() {
    const pid_t owner = tcgetpgrp(STDIN_FILENO);
    return owner < 0 || owner == getpgrp();
  }

  void tell(const Note& note) {
    const std::scoped_lock lock(telling_);
    write_all(agent_.get(), note.encode());
  }

  void forward_input() {
    std::array<char, 65536> chunk;
    const ssize_t count = read(STDIN_FILENO, chunk.data(), chunk.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR || !is_in_foreground())) return;
    wants_input_ = false;
    tell({.kind = Note::Kind::input,
          .text = {chunk.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))}});
  }

  void forward_signals() {
    const sigset_t signals = interrupting_signals();
    int signal = 0;
    while (sigwait(&signals, &signal) == 0 && signal == SIGTSTP) {
      tell({.kind = Note::Kind::pause, .number = 1});
      raise(SIGSTOP);
      tell({.kind = Note::Kind::pause, .number = 0});
    }
    signal_ = signal;
    tell({.kind = Note::Kind::interrupt, .number = signal});
    // If we are still here after that, or are asked again, we leave; the agent then kills at once.
    const timespec patience{.tv_sec = 3};
    sigtimedwait(&signals, nullptr, &patience);
    _exit(exit_status_for_signal(signal));
  }

  void hear(const Note& note) {
    if (note.kind == Note::Kind::wants_input) {
      wants_input_ = true;
    } else if (note.kind != Note::Kind::output) {
      announce(referee_.hear(note));
    } else if (!screen_.write(note.number, note.rank, note.text)) {
      // Like any program in a pipeline, we stop quietly when our reader does.
      const bool is_broken_pipe = errno == EPIPE;
      announce(is_broken_pipe ? referee_.end_job(exit_status_for_signal(SIGPIPE), "")
                              : referee_.end_job(1, fmt::format("cannot write the job's output: {}",
                                                                std::strerror(errno))));
    }
  }

  void announce(const std::optional<std::string>& failure) {
    if (!failure || signal_ != 0) return;
    tell({.kind = Note::Kind::stop});
    if (!failure->empty()) screen_.say(*failure);
  }

  Descriptor agent_;
  NoteReader notes_;
  Referee referee_;
  Screen screen_;
  bool wants_input_ = false;
  std::mutex telling_;
  std::atomic<int> signal_ = 0;
};

}  // namespace

sigset_t interrupting_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGTSTP}) sigaddset(&signals, signal);
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // Respect nohup.
  return signals;
}

int run_head(int rank_count, Descriptor agent) {
  static Head* const head =
      new Head(rank_count, std::move(agent));  // Its signal thread runs until we exit.
  return head->run();
}

}  // namespace troupe::launcher

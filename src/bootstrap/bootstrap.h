#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "bootstrap/launcher_request.h"

namespace troupe {

// What a launcher does for a process: tell it its place in the job, and carry cards.
class Bootstrap {
 public:
  virtual ~Bootstrap() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // Which of the job's programs this is, from zero.
  virtual int program_number() const { return 0; }
  // A random number that all ranks know, if the launcher has one.
  virtual std::optional<std::uint64_t> job_name() const { return std::nullopt; }
  // If not, then until `finish_publishing` only this rank's own host may be asked for.
  virtual bool knows_hosts() const { return true; }
  // Equal for ranks on one host. The launcher knows this without asking the rank.
  virtual std::uint64_t host_of(int rank) = 0;
  // The ranks on this host, this one included, in order.
  virtual std::vector<int> local_ranks() {
    std::vector<int> ranks;
    for (int other = 0; other < size(); ++other) {
      if (host_of(other) == host_of(rank())) ranks.push_back(other);
    }
    return ranks;
  }
  virtual std::optional<std::string> topology_xml() { return std::nullopt; }

  // Whether it is Troupe's own, which sees every death; and whether the job goes on after one.
  virtual bool is_own_launcher() const { return false; }
  virtual bool is_tolerant() const { return false; }
  // Tells our own launcher that this rank is in the job, and how to reach its failure detector.
  virtual void introduce(const std::string& /*card*/) {}

  virtual Universe universe() const { return {}; }
  // For another's launcher. It blocks. Troupe's own is asked at the universe's socket.
  virtual LauncherAnswer ask(const LauncherRequest& request) {
    return refuse(request, "it does not speak PMIx");
  }

  // It waits for nobody. A barrier must follow, and then `finish_publishing`, which throws if a
  // rank was lost meanwhile. After that any rank's card can be looked up.
  virtual void publish(const std::string& card) = 0;
  virtual void finish_publishing() {}
  // Calls `on_published`, perhaps from another thread, once that rank's card can be looked up. It
  // never does if the launcher cannot tell before the barrier ends.
  virtual void watch_for_card(int /*rank*/, const std::function<void()>& /*on_published*/) {}
  virtual std::string look_up(int rank) = 0;
  // If so, a look-up during a barrier waits for the barrier to end.
  virtual bool is_lock_step() const { return false; }

  // Calls `on_done`, perhaps from another thread, once every rank has started the barrier.
  virtual void start_barrier(std::function<void()> on_done) = 0;
  // Tells the launcher that this rank has finished with MPI. Only `rank` and `size` work after it.
  virtual void leave() = 0;
  // Asks the launcher to end the job.
  virtual void abort(int code, const std::string& reason) = 0;

  // The answer of a launcher that cannot meet the request, and what to do instead.
  static LauncherAnswer refuse(const LauncherRequest& request, std::string_view reason);

 protected:
  // For when the connection to the launcher breaks. Nothing else would end a rank that is behind a
  // wrapper script, or in a session of its own.
  [[noreturn]] void end_with_launcher() const;
  [[noreturn]] static void fail_to_find_card(int rank) {
    fail(ErrorClass::peer_lost, "rank {} has not published its address; it may have died", rank);
  }
};

// For a process with no launcher, which is a world of one.
class Alone final : public Bootstrap {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  std::uint64_t host_of(int /*rank*/) override { return 0; }
  void publish(const std::string& card) override { card_ = card; }
  std::string look_up(int /*rank*/) override { return card_; }
  void start_barrier(std::function<void()> on_done) override { on_done(); }
  void leave() override {}
  void abort(int /*code*/, const std::string& /*reason*/) override {}

 private:
  std::string card_;
};

}  // namespace troupe

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace troupe {

// What a launcher does for a process: tell it its place in the job, and carry cards.
class Bootstrap {
 public:
  virtual ~Bootstrap() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // The ranks on this host, this one included, in order.
  virtual std::vector<int> local_ranks() = 0;
  virtual std::optional<std::string> topology_xml() = 0;

  // Returns once every rank has published, after which any rank's card can be looked up.
  virtual void publish(const std::string& card) = 0;
  virtual std::string look_up(int rank) = 0;

  // Calls `on_done`, perhaps from another thread, once every rank has started the barrier.
  virtual void start_barrier(std::function<void()> on_done) = 0;
  // Tells the launcher that this rank has finished with MPI. Only `rank` and `size` work after it.
  virtual void leave() = 0;
  // Asks the launcher to end the job, and returns whether there was one to ask.
  virtual bool abort(int code, const std::string& reason) = 0;
};

// For a process with no launcher, which is a world of one.
class Alone final : public Bootstrap {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  std::vector<int> local_ranks() override { return {0}; }
  std::optional<std::string> topology_xml() override { return std::nullopt; }
  void publish(const std::string& card) override { card_ = card; }
  std::string look_up(int /*rank*/) override { return card_; }
  void start_barrier(std::function<void()> on_done) override { on_done(); }
  void leave() override {}
  bool abort(int /*code*/, const std::string& /*reason*/) override { return false; }

 private:
  std::string card_;
};

}  // namespace troupe

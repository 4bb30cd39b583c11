#pragma once

#include <map>
#include <memory>

#include "engine/world.h"

namespace troupe {

// The worlds that are forming or open, and how they begin and end.
class Worlds {
 public:
  explicit Worlds(Engine& engine) : engine_(engine) {}

  std::shared_ptr<World> form(bool is_launched);
  // Once it has its options and its members. For a partial world, again after adding any.
  void open(World& world);
  // Unless it has failed already, it does so now, and its transfers stop. The object lasts while
  // its communicators do.
  void close(World& world, const Failure& why);

  // Null if it has been closed.
  World* find(WorldNumber number) {
    return recent_ != nullptr && recent_->number == number ? recent_ : look_up(number);
  }
  bool empty() const { return worlds_.empty(); }
  // Those that are open, oldest first.
  std::vector<std::shared_ptr<World>> all_open() const;
  // For a communicator with no members.
  World& none() const { return *none_; }

 private:
  World* look_up(WorldNumber number);
  void note_change();

  Engine& engine_;
  std::map<WorldNumber, std::shared_ptr<World>> worlds_;
  World* recent_ = nullptr;
  WorldNumber last_number_ = launched_world;
  std::shared_ptr<World> none_ = std::make_shared<World>(engine_, ~WorldNumber{0});
};

}  // namespace troupe

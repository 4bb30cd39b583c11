#pragma once

#include <optional>

#include "io/together.h"
#include "window/window.h"

namespace troupe::io {

// A file that the members of a communicator have open. Its pointers count the units of its view.
class File {
 public:
  struct Mode {
    bool may_read;
    bool may_write;
    bool creates;
    bool must_be_new;
    bool appends;
    bool is_sequential;
    bool is_temporary;
  };

  // The calls up to `take_turns` are collective, and fail on all members or none.
  File(Communicator& parent, const Ledger::Terms& terms, std::string path, Mode mode);
  // Even if it throws, the file is closed.
  void close();
  void sync();
  void resize(std::int64_t size);
  void reserve(std::int64_t size);
  void set_view(std::shared_ptr<const View> view);
  void set_atomic(bool is_atomic);
  // Rank 0's wishes count. Zero keeps a number as it is.
  void set_striping(Striping wish);
  // Moves the shared pointer to find(), which rank 0 calls once all have come.
  void seek_shared(const std::function<std::int64_t()>& find);
  // Moves the shared pointer past every member's units in turn, and returns where this one's begin.
  std::int64_t take_turns(std::int64_t units);

  // Returns where the shared pointer was.
  std::int64_t advance_shared(std::int64_t units) { return update_shared(units, false); }
  // The first unit that has nothing before the end of the file.
  std::int64_t end() const;
  // Throws if a view cannot have that unit.
  std::size_t position_of(std::int64_t unit) const;
  Portion portion(Direction direction, std::int64_t unit, const Buffer& data) const {
    return {direction, view_, position_of(unit), data, is_atomic_};
  }

  Communicator& members() { return members_; }
  DiskFile& disk() { return disk_; }
  const std::string& path() const { return path_; }
  const Mode& mode() const { return mode_; }
  const View& view() const { return *view_; }
  bool is_atomic() const { return is_atomic_; }
  Striping striping() const { return striping_; }
  // If so, others wait for the shared pointer whenever this process's engine does not advance.
  bool serves_others() const { return members_.rank() == 0 && shared_pointer_->is_served(); }

  std::int64_t own_pointer = 0;

 private:
  void on_first_rank(const std::function<void()>& work);
  std::int64_t update_shared(std::int64_t value, bool replaces);

  Communicator members_;
  std::string path_;
  std::string full_path_;  // The program may change its folder.
  Mode mode_;
  DiskFile disk_;
  std::shared_ptr<const View> view_;
  bool is_atomic_ = false;
  Striping striping_;
  std::optional<window::Window> shared_pointer_;  // On rank 0.
};

}  // namespace troupe::io

// An MPI-IO file: its view, its file pointers and the collective calls that manage it.
#pragma once

#include <optional>

#include "io/two_phase.h"
#include "window/window.h"

namespace troupe::io {

// A file that the ranks of a communicator have open. File pointers count *units*, the view's
// etypes.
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

  // The calls from here to `advance_shared_in_order` are collective, and fail on all ranks or none.
  File(Communicator& parent, const CommunicatorRecord::Options& record_options, std::string path,
       Mode mode);
  // Even if it throws, the file is closed.
  void close();
  void sync();
  void resize(std::int64_t size);
  void reserve(std::int64_t size);
  void set_view(std::shared_ptr<const View> view);
  void set_atomic(bool is_atomic);
  // Only rank 0's hints count. A zero leaves that value as it is.
  void set_striping(Striping hints);
  // Only rank 0's answer counts. It must be given before the first write.
  void choose_write_sieving(bool is_wanted);
  // Moves the shared pointer to find(), which rank 0 calls after a barrier.
  void seek_shared(const std::function<std::int64_t()>& find);
  // For the ordered reads and writes: moves the shared pointer past every rank's units in rank
  // order, and returns where this rank's begin.
  std::int64_t advance_shared_in_order(std::int64_t units);

  // Adds to the shared pointer atomically, and returns its earlier value.
  std::int64_t advance_shared(std::int64_t units) { return update_shared(units, false); }
  // The end of the file, as the first unit that lies wholly beyond it.
  std::int64_t end() const;
  // A unit's position in the view, in bytes. Throws if it is out of range.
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
  // Whether other ranks reach the shared pointer by messages, and so rely on this one's progress.
  bool serves_others() const { return members_.rank() == 0 && shared_pointer_->is_served(); }

  std::int64_t individual_pointer = 0;

 private:
  void on_first_rank(const std::function<void()>& work);
  std::int64_t update_shared(std::int64_t value, bool replaces);

  Communicator members_;
  std::string path_;
  std::string full_path_;  // Absolute, since the working directory may change.
  Mode mode_;
  DiskFile disk_;
  std::shared_ptr<const View> view_;
  bool is_atomic_ = false;
  Striping striping_;
  std::optional<window::Window> shared_pointer_;  // On rank 0.
};

}  // namespace troupe::io

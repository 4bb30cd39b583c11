// A POSIX file that one process has open. Errors have MPI's classes, and name the path.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "base/system.h"
#include "data/datatype.h"

namespace troupe::io {

enum class Direction : std::uint8_t { read, write };

class DiskFile {
 public:
  DiskFile() = default;
  // The flags are those of open(2).
  DiskFile(std::string path, int flags);

  // Returns the number of bytes read, which is short only at the end of the file.
  std::size_t read(std::int64_t offset, std::span<std::byte> into) const;
  void write(std::int64_t offset, std::span<const std::byte> data);
  std::int64_t size() const;
  void resize(std::int64_t size);
  void reserve(std::int64_t size);
  // After one failure every later sync fails too, since the kernel drops pages that it could not
  // write.
  void sync();
  void close();

  // A byte-range lock for atomic mode: shared for reads, exclusive for writes. Threads of one
  // process take it in turn.
  class Lock {
   public:
    Lock(const DiskFile& file, Bounds range, Direction direction);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    const DiskFile& file_;
    std::lock_guard<std::mutex> turn_;
    Bounds range_;
  };

 private:
  std::string path_;
  Descriptor descriptor_;
  Descriptor folder_;  // A new file's folder, kept until `sync` has put the name on disk.
  bool may_write_ = false;
  // The kernel treats all locks on a descriptor as one owner's, so threads need a mutex as well.
  std::unique_ptr<std::mutex> one_lock_ = std::make_unique<std::mutex>();
  int sync_error_ = 0;
};

void remove_file(const std::string& path);

}  // namespace troupe::io

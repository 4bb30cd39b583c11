// One process's hold on a POSIX file. Errors have the standard's classes, and name the path.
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

  // Returns how much there was before the end of the file.
  std::size_t read(std::int64_t offset, std::span<std::byte> into) const;
  void write(std::int64_t offset, std::span<const std::byte> data);
  std::int64_t size() const;
  void resize(std::int64_t size);
  void reserve(std::int64_t size);
  // Once it has failed it always does, since the kernel forgets what it could not write.
  void sync();
  void close();

  // Keeps other processes' locks off those bytes, which readers may share. Threads take turns.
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
  Descriptor folder_;  // Until the name of a file that may be new is on disk.
  bool may_write_ = false;
  // The kernel takes all of a descriptor's locks for one owner's.
  std::unique_ptr<std::mutex> one_lock_ = std::make_unique<std::mutex>();
  int sync_error_ = 0;
};

void remove_file(const std::string& path);

}  // namespace troupe::io

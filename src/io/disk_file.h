// A POSIX file that one process has open. Errors have MPI's classes, and name the path.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "base/system.h"
#include "data/datatype.h"
#include "transport/shm/mapping.h"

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

  // Whole pages of the file, in which a store is a write.
  struct Mapping {
    shm::Mapping<std::byte> pages;
    Bounds range;
  };
  // Extends the file to the end of the range, and returns pages that include it. Null if stores
  // might be lost or might fail, and `write` will then work or say why not.
  std::shared_ptr<const Mapping> try_to_map(Bounds range);

  // Once this has been called for every writer of the file, writes may sieve. See close_runs.h.
  void lock_all_writes() { locks_writes_ = true; }
  bool locks_writes() const { return locks_writes_; }
  bool sieves_writes() const { return locks_writes_ && may_read_; }

  // A byte-range lock: shared for reads, exclusive for writes. Threads of one process take it in
  // turn.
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
  std::shared_ptr<const Mapping> mapping_around(Bounds range);

  std::string path_;
  Descriptor descriptor_;
  Descriptor folder_;  // A new file's folder, kept until `sync` has put the name on disk.
  bool may_read_ = false;
  bool may_write_ = false;
  bool may_map_ = false;
  bool locks_writes_ = false;
  // The kernel treats all locks on a descriptor as one owner's, so threads need a mutex as well.
  std::unique_ptr<std::mutex> one_lock_ = std::make_unique<std::mutex>();
  // Kept, since the next write is often to the same pages, as for another column of an array.
  std::shared_ptr<const Mapping> latest_mapping_;
  std::unique_ptr<std::mutex> mapping_lock_ = std::make_unique<std::mutex>();
  int sync_error_ = 0;
};

void remove_file(const std::string& path);

}  // namespace troupe::io

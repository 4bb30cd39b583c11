#include "io/disk_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/limits.h"

namespace troupe::io {
namespace {

// The MPI error class for an errno, and advice for the message.
std::pair<ErrorClass, std::string> meaning_of(int number) {
  switch (number) {
    case ENOENT:
      return {ErrorClass::no_such_file,
              "; its folder must exist, and only MPI_MODE_CREATE makes a file"};
    case EEXIST:
      return {ErrorClass::file_exists, "; remove it, or leave out MPI_MODE_EXCL"};
    case EACCES:
    case EPERM:
      return {ErrorClass::access, ""};
    case EROFS:
      return {ErrorClass::read_only, ""};
    case ENOSPC:
      return {ErrorClass::no_space, "; make room there, or write elsewhere"};
    case EDQUOT:
      return {ErrorClass::quota, "; make room there, or write elsewhere"};
    case EFBIG:
      return {ErrorClass::io, "; see `ulimit -f`, and the file system's own limit"};
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
      return {ErrorClass::bad_file, ""};
    case EBUSY:
    case ETXTBSY:
      return {ErrorClass::file_in_use, ""};
    default:
      return {ErrorClass::io, limit_behind(number)};
  }
}

[[noreturn]] void refuse(std::string_view action, const std::string& path, int number = errno) {
  const auto [error_class, advice] = meaning_of(number);
  fail(error_class, "cannot {} \"{:.300}\": {}{}", action, path, std::strerror(number), advice);
}

auto despite_signals(const auto& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

int set_lock(const Descriptor& file, Bounds range, short type) {
  flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = range.lower, .l_len = range.extent()};
  return despite_signals([&] { return fcntl(file.get(), F_OFD_SETLKW, &lock); });
}

// Those on which a mapping is the one page cache that all writers share, and on which reserved
// space stays reserved. Where blocks are copied on write, a full disk would raise SIGBUS.
bool is_safe_to_map(const struct statfs& system) {
  return system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
         system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC;
}

// Pages that have been touched count as the process's memory, so no more than this is kept.
constexpr std::int64_t mapping_bytes = 16 << 20;
// MADV_POPULATE_WRITE, of Linux 5.14, which older headers lack.
constexpr int populate_for_writing = 23;

}  // namespace

DiskFile::DiskFile(std::string path, int flags)
    : path_(std::move(path)), may_write_((flags & O_ACCMODE) != O_RDONLY) {
  const auto open_for = [&](int access) {
    may_read_ = access != O_WRONLY;
    // Opening a named pipe would wait for its other end. A file is not affected.
    const int all_flags = (flags & ~O_ACCMODE) | access | O_CLOEXEC | O_NONBLOCK;
    descriptor_ = Descriptor(despite_signals([&] { return open(path_.c_str(), all_flags, 0666); }));
  };
  // Mapping and sieving need to read, but a file need not allow it.
  if ((flags & O_ACCMODE) == O_WRONLY) open_for(O_RDWR);
  if (!descriptor_) open_for(flags & O_ACCMODE);
  struct stat facts{};
  if (!descriptor_ || fstat(descriptor_.get(), &facts) != 0) refuse("open", path_);
  if (S_ISDIR(facts.st_mode)) refuse("open", path_, EISDIR);
  if (S_ISREG(facts.st_mode)) {
    struct statfs system{};
    if (fstatfs(descriptor_.get(), &system) != 0) refuse("open", path_);
    // An NFS client's cache hides other hosts' writes even after a sync, and is written back in
    // whole pages, which overwrites their bytes. Direct I/O avoids it, and on NFS needs no
    // alignment.
    if (system.f_type == NFS_SUPER_MAGIC && fcntl(descriptor_.get(), F_SETFL, O_DIRECT) != 0)
      refuse("open", path_);
    may_map_ = may_read_ && is_safe_to_map(system);
  }
  if ((flags & O_CREAT) == 0) return;
  const std::filesystem::path folder = std::filesystem::path(path_).remove_filename() / ".";
  folder_ = Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

std::size_t DiskFile::read(std::int64_t offset, std::span<std::byte> into) const {
  std::span<std::byte> rest = into;
  while (!rest.empty()) {
    const ssize_t count =
        despite_signals([&] { return pread(descriptor_.get(), rest.data(), rest.size(), offset); });
    if (const int number = errno; count < 0)
      refuse(fmt::format("read at byte {} of", offset), path_, number);
    if (count == 0) break;
    rest = rest.subspan(static_cast<std::size_t>(count));
    offset += count;
  }
  return into.size() - rest.size();
}

// A short write gives no reason; the next attempt fails with one.
void DiskFile::write(std::int64_t offset, std::span<const std::byte> data) {
  while (!data.empty()) {
    const ssize_t count = despite_signals(
        [&] { return pwrite(descriptor_.get(), data.data(), data.size(), offset); });
    if (const int number = count == 0 ? EIO : errno; count <= 0)
      refuse(fmt::format("write {} bytes at byte {} of", data.size(), offset), path_, number);
    data = data.subspan(static_cast<std::size_t>(count));
    offset += count;
  }
}

std::shared_ptr<const DiskFile::Mapping> DiskFile::mapping_around(Bounds range) {
  const std::lock_guard held(*mapping_lock_);
  if (latest_mapping_ && latest_mapping_->range.lower <= range.lower &&
      range.upper <= latest_mapping_->range.upper)
    return latest_mapping_;
  range = {range.lower / mapping_bytes * mapping_bytes,
           (range.upper + mapping_bytes - 1) / mapping_bytes * mapping_bytes};
  const auto bytes = static_cast<std::size_t>(range.extent());
  void* address =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_.get(), range.lower);
  if (address == MAP_FAILED) return nullptr;
  Mapping made{{static_cast<std::byte*>(address), shm::Unmap{bytes}}, range};
  return latest_mapping_ = std::make_shared<const Mapping>(std::move(made));
}

// A store has no way to return an error, so whatever could fail is done beforehand.
std::shared_ptr<const DiskFile::Mapping> DiskFile::try_to_map(Bounds range) {
  // Unlike ftruncate, this never shortens a file that another rank has just extended.
  const auto reserve = [&] { return fallocate(descriptor_.get(), 0, range.lower, range.extent()); };
  if (!may_map_ || despite_signals(reserve) != 0) return nullptr;
  std::shared_ptr<const Mapping> mapping = mapping_around(range);
  if (!mapping) return nullptr;
  const std::int64_t first = range.lower - range.lower % sysconf(_SC_PAGESIZE);
  const int result = madvise(mapping->pages.get() + (first - mapping->range.lower),
                             static_cast<std::size_t>(range.upper - first), populate_for_writing);
  // An older kernel does not know the advice, and reads each page at its first store.
  return result == 0 || errno == EINVAL ? mapping : nullptr;
}

std::int64_t DiskFile::size() const {
  // Unlike fstat, this asks a network file system's server.
  struct statx facts{};
  if (statx(descriptor_.get(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &facts) != 0)
    refuse("find the size of", path_);
  return static_cast<std::int64_t>(facts.stx_size);
}

void DiskFile::resize(std::int64_t size) {
  if (despite_signals([&] { return ftruncate(descriptor_.get(), size); }) != 0)
    refuse("set the size of", path_);
}

void DiskFile::reserve(std::int64_t size) {
  if (const int number = size == 0 ? 0 : posix_fallocate(descriptor_.get(), 0, size))
    refuse(fmt::format("reserve {} bytes for", size), path_, number);
}

void DiskFile::sync() {
  const auto flush = [&](const Descriptor& descriptor) {
    // Devices and some folders have nothing to flush, and say EINVAL.
    if (despite_signals([&] { return fsync(descriptor.get()); }) != 0 && errno != EINVAL)
      sync_error_ = errno;
  };
  if (may_write_) flush(descriptor_);
  if (folder_) flush(std::exchange(folder_, {}));
  if (sync_error_ != 0) refuse("store what was written to", path_, sync_error_);
}

void DiskFile::close() { *this = {}; }

DiskFile::Lock::Lock(const DiskFile& file, Bounds range, Direction direction)
    : file_(file), turn_(*file.one_lock_), range_(range) {
  if (set_lock(file.descriptor_, range, direction == Direction::read ? F_RDLCK : F_WRLCK) != 0)
    refuse("lock, as atomic mode and romio_ds_write must, a part of", file.path_);
}

DiskFile::Lock::~Lock() { set_lock(file_.descriptor_, range_, F_UNLCK); }

void remove_file(const std::string& path) {
  if (unlink(path.c_str()) != 0) refuse("delete", path);
}

}  // namespace troupe::io

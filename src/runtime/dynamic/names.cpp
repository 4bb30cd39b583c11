#include "runtime/dynamic/names.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "base/text.h"
#include "communicator/constructors.h"

namespace troupe {
namespace {

// A service's name may hold any letter, and be longer than a file's.
std::string path_of_service(const std::string& folder, const std::string& service) {
  return fmt::format("{}/troupe-name-{:016x}", folder, context_named(service));
}

// A publisher locks the first of these bytes to claim the name, and the second when it has written
// the port. Unlike those of flock, such locks can be tested without being taken.
enum Byte : std::uint8_t { claimed, written };

flock lock_on(Byte byte) { return {.l_type = F_WRLCK, .l_start = byte, .l_len = 1}; }

bool take_lock(int file, Byte byte) {
  flock lock = lock_on(byte);
  return fcntl(file, F_OFD_SETLK, &lock) == 0;
}

// Nothing if the file is missing, or was left by a process that has died.
std::optional<std::string> read_live_port(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  flock lock = lock_on(written);
  if (!file || fcntl(file.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK)
    return std::nullopt;
  std::array<char, 1024> port{};
  const ssize_t count = read(file.get(), port.data(), port.size());
  if (count <= 0) return std::nullopt;
  return std::string(port.data(), static_cast<std::size_t>(count));
}

[[noreturn]] void fail_to_write(const std::string& path, int error_number) {
  fail(ErrorClass::service, "cannot write and lock \"{}\" in TROUPE_NAME_FOLDER: {}", path,
       std::strerror(error_number));
}

PrivateDescriptor claim(const std::string& path, const std::string& service) {
  for (;;) {
    PrivateDescriptor file(
        [&] { return open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600); });
    if (!*file) fail_to_write(path, errno);
    if (!take_lock(file.get(), claimed)) {
      if (errno == EAGAIN || errno == EACCES) throw name_is_taken(service);
      fail_to_write(path, errno);
    }
    struct stat own{};
    struct stat named{};
    if (fstat(file.get(), &own) != 0) fail_to_write(path, errno);
    // A port's name is a secret, so it must not go in a file that another user has made.
    if (own.st_uid != geteuid()) fail_to_write(path, EPERM);
    // Its last publisher may have removed it just before letting go of the lock.
    if (stat(path.c_str(), &named) == 0 && named.st_ino == own.st_ino) return file;
  }
}

}  // namespace

PublishedNames::File::~File() { unlink(path.c_str()); }

void PublishedNames::publish(LauncherClient& launcher, const std::string& folder,
                             const std::string& service, const std::string& port) {
  if (folder.empty())
    return void(launcher.ask({LauncherRequest::Kind::publish, {}, service, port}));
  const std::string path = path_of_service(folder, service);
  std::unique_ptr<File> file(new File{path, port, claim(path, service)});
  const int number = file->descriptor.get();
  if (ftruncate(number, 0) != 0 || !write_all(number, port) || fsync(number) != 0 ||
      !take_lock(number, written))
    fail_to_write(path, errno);
  if (const auto old = files_.extract(service)) old.mapped()->path.clear();
  files_.emplace(service, std::move(file));
}

void PublishedNames::unpublish(LauncherClient& launcher, const std::string& folder,
                               const std::string& service, const std::string& port) {
  if (folder.empty())
    return void(launcher.ask({LauncherRequest::Kind::unpublish, {}, service, port}));
  const auto found = files_.find(service);
  if (found == files_.end() || found->second->port != port) throw name_is_not_published(service);
  files_.erase(found);
}

std::string PublishedNames::look_up(LauncherClient& launcher, const std::string& folder,
                                    const std::string& service) {
  if (folder.empty()) return launcher.ask({LauncherRequest::Kind::look_up, {}, service}).text;
  if (std::optional<std::string> port = read_live_port(path_of_service(folder, service)))
    return std::move(*port);
  fail(ErrorClass::name, "no running process has published \"{}\" in TROUPE_NAME_FOLDER, \"{}\"",
       printable(service), folder);
}

}  // namespace troupe

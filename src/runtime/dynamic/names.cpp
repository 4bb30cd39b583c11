#include "runtime/dynamic/names.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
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

// Nothing if the file is missing, or was left by a process that has died.
std::optional<std::string> read_live_port(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file || flock(file.get(), LOCK_SH | LOCK_NB) == 0) return std::nullopt;
  std::array<char, 1024> port{};
  const ssize_t count = read(file.get(), port.data(), port.size());
  if (count <= 0) return std::nullopt;
  return std::string(port.data(), static_cast<std::size_t>(count));
}

}  // namespace

PublishedNames::File::~File() { unlink(path.c_str()); }

void PublishedNames::publish(LauncherClient& launcher, const std::string& folder,
                             const std::string& service, const std::string& port) {
  if (folder.empty())
    return void(launcher.ask({LauncherRequest::Kind::publish, {}, service, port}));
  const std::string path = path_of_service(folder, service);
  if (read_live_port(path)) throw name_is_taken(service);
  // It is whole and locked before it has its name.
  const std::string draft = fmt::format("{}.{:016x}", path, random_number());
  std::unique_ptr<File> file(new File{draft, port, PrivateDescriptor([&] {
                                        return open(draft.c_str(),
                                                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
                                      })});
  const int number = file->descriptor.get();
  if (number < 0 || flock(number, LOCK_EX) != 0 || !write_all(number, port) || fsync(number) != 0 ||
      rename(draft.c_str(), path.c_str()) != 0) {
    fail(ErrorClass::service, "cannot write a locked file in TROUPE_NAME_FOLDER, \"{}\": {}",
         folder, std::strerror(errno));
  }
  file->path = path;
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

// Published names. The launcher keeps them, unless TROUPE_NAME_FOLDER names a folder for them.
#pragma once

#include <map>
#include <string>

#include "runtime/dynamic/launcher_client.h"

namespace troupe {

class PublishedNames {
 public:
  // `folder` is read at each call, and may be empty.
  void publish(LauncherClient& launcher, const std::string& folder, const std::string& service,
               const std::string& port);
  void unpublish(LauncherClient& launcher, const std::string& folder, const std::string& service,
                 const std::string& port);
  static std::string look_up(LauncherClient& launcher, const std::string& folder,
                             const std::string& service);

  // For MPI_Finalize, as the files would outlast their ports.
  void remove_files() { files_.clear(); }

 private:
  // Its lock tells others that its publisher is alive.
  struct File {
    ~File();
    std::string path;
    std::string port;
    PrivateDescriptor descriptor;
  };

  std::map<std::string, std::unique_ptr<File>> files_;  // By service.
};

}  // namespace troupe

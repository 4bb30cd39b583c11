// The Unix sockets by which the processes of one host meet. They have abstract addresses, which
// leave nothing behind but reach only one network namespace. Ranks in several namespaces use files
// instead, in a folder that they share.
#pragma once

#include <string>
#include <string_view>

#include "base/system.h"

namespace troupe {

// From then on `connect_locally` looks in the folder too.
void use_socket_folder(const std::string& folder);
bool uses_socket_folder();

// These two return what the system call does.
int bind_locally(std::string_view name, const Descriptor& socket, bool is_file);
int connect_locally(std::string_view name, const Descriptor& socket);

bool has_socket_file(std::string_view name);
// Does nothing if the listener's address is abstract.
void remove_socket_file(const Descriptor& listener);

}  // namespace troupe

// Small owners and helpers for what the operating system hands out.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace troupe {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// A descriptor that closes when this process ends, because a forked child does not inherit it.
class PrivateDescriptor {
 public:
  // `open` returns the descriptor or -1. It runs with forks held off, so no child can inherit it.
  explicit PrivateDescriptor(const std::function<int()>& open);
  PrivateDescriptor(PrivateDescriptor&&) = default;
  PrivateDescriptor& operator=(PrivateDescriptor&&) = delete;
  ~PrivateDescriptor();

  const Descriptor& operator*() const { return descriptor_; }
  int get() const { return descriptor_.get(); }

 private:
  Descriptor descriptor_;
};

// Wakes a thread that polls its descriptor. Any thread may ring it.
class Doorbell {
 public:
  Doorbell();
  int descriptor() const { return event_.get(); }
  void ring() const;
  void silence() const;

 private:
  Descriptor event_;
};

// Blocks until all is written. Returns false, with errno set, if it cannot be.
bool write_all(int descriptor, std::string_view bytes);

std::uint64_t random_number();
std::string host_name();
// Equal for processes that can meet at an abstract socket and share memory, whatever the host name.
std::uint64_t host_key();
// Empty if it is not set.
std::string_view environment_value(const char* name);
// Zero if it has none, or is gone.
pid_t parent_of(pid_t process);

// Whether the other end runs as this user. An abstract socket has no permissions to ensure that.
bool is_with_own_user(const Descriptor& connection);

// Calls `bind` or `connect` with a Unix address that is in no file system.
int at_abstract_address(std::string_view name, decltype(connect) call, const Descriptor& socket);

}  // namespace troupe

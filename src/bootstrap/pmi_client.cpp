// PMI-1 is lines of "name=value" words on a socket: a request, and then its reply.
#include "bootstrap/pmi_client.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"

namespace troupe::pmi {
namespace {

// Servers read lines of at most 1,024 bytes, whatever they say of values.
constexpr std::size_t bytes_per_value = 256;

std::string to_hexadecimal(std::string_view bytes) {
  std::string digits;
  for (const char byte : bytes) digits += fmt::format("{:02x}", byte & 0xff);
  return digits;
}

std::string from_hexadecimal(std::string_view digits) {
  std::string bytes;
  for (; digits.size() >= 2; digits.remove_prefix(2)) {
    unsigned byte = 0;
    std::from_chars(&digits[0], &digits[1] + 1, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

class Client final : public Bootstrap {
 public:
  Client(int socket, int rank, int size) : socket_(socket), rank_(rank), size_(size) {
    fcntl(socket_, F_SETFD, FD_CLOEXEC);
    ask("init pmi_version=1 pmi_subversion=1");
    store_ = ask("get_my_kvsname")["kvsname"];
    program_number_ = to_whole_number(ask("get_appnum")["appnum"]).value_or(0);
    hosts_ = read_process_mapping(get("PMI_process_mapping").value_or(""), size_);
    // An irregular mapping may not fit in a value, and for an arbitrary one Slurm makes one up.
    if (hosts_.empty() || environment_value("SLURM_DISTRIBUTION").starts_with("arbitrary"))
      exchange_host_names();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int program_number() const override { return program_number_; }
  std::uint64_t host_of(int rank) override { return hosts_[static_cast<std::size_t>(rank)]; }

  void publish(const std::string& card) override { publish_as("card", card); }
  std::string look_up(int rank) override { return look_up_as("card", rank); }

  // The reply may be read by a look-up, or else by this thread.
  void start_barrier(std::function<void()> on_done) override {
    listener_ = {};
    on_barrier_done_ = std::move(on_done);
    tell("barrier_in");
    listener_ = std::jthread([this] {
      for (bool is_waiting = true; is_waiting;) {
        is_readable_within(barrier_check_milliseconds);
        const std::scoped_lock lock(mutex_);
        if (on_barrier_done_ && is_readable_within(0)) {
          read_line();
          std::exchange(on_barrier_done_, {})();
        }
        is_waiting = static_cast<bool>(on_barrier_done_);
      }
    });
  }

  void leave() override { ask("finalize"); }

  void abort(int code, const std::string& /*reason*/) override {
    // Hydra drops what it has not yet read of our output.
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      int unread = 0;
      for (int turn = 0; turn < 500 && ioctl(stream, FIONREAD, &unread) == 0 && unread > 0; ++turn)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    tell(fmt::format("abort exitcode={}", code));
  }

 private:
  using Reply = std::map<std::string, std::string>;
  static constexpr int barrier_check_milliseconds = 100;

  void exchange_host_names() {
    publish_as("host", host_name());
    hosts_.clear();
    for (int rank = 0; rank < size_; ++rank)
      hosts_.push_back(std::hash<std::string>()(look_up_as("host", rank)));
  }

  // In pieces, of which all but the last begin with a plus.
  void publish_as(std::string_view name, std::string_view bytes) {
    for (std::size_t start = 0; start < bytes.size(); start += bytes_per_value) {
      ask(fmt::format("put kvsname={} key=troupe-{}-{}-{} value={}{}", store_, name, rank_, start,
                      start + bytes_per_value < bytes.size() ? '+' : '.',
                      to_hexadecimal(bytes.substr(start, bytes_per_value))));
    }
    ask("barrier_in");
  }

  std::string look_up_as(std::string_view name, int rank) {
    for (std::string bytes;;) {
      const auto piece = get(fmt::format("troupe-{}-{}-{}", name, rank, bytes.size()));
      if (!piece) fail_to_find_card(rank);
      bytes += from_hexadecimal(piece->substr(1));
      if (!piece->starts_with('+')) return bytes;
    }
  }

  std::optional<std::string> get(std::string_view key) {
    Reply reply = exchange(fmt::format("get kvsname={} key={}", store_, key));
    if (!has_succeeded(reply) || reply["value"].empty()) return std::nullopt;
    return reply["value"];
  }

  static bool has_succeeded(const Reply& reply) {
    return !reply.contains("rc") || reply.at("rc") == "0";
  }

  Reply ask(const std::string& request) {
    Reply reply = exchange(request);
    if (!has_succeeded(reply)) {
      fail(ErrorClass::other, "the launcher refused the PMI request \"{}\": {}",
           request.substr(0, request.find(' ')), reply["msg"]);
    }
    return reply;
  }

  Reply exchange(const std::string& request) {
    const std::scoped_lock lock(mutex_);
    tell(request);
    for (;;) {
      Reply reply;
      for (const std::string& word : split(read_line(), white_space)) {
        const std::size_t equals = word.find('=');
        reply[word.substr(0, equals)] = word.substr(equals + 1);
      }
      if (reply.empty()) fail(ErrorClass::other, "the launcher has closed its PMI connection");
      if (reply["cmd"] != "barrier_out" || !on_barrier_done_) return reply;
      std::exchange(on_barrier_done_, {})();
    }
  }

  // If it fails, so will the reply.
  void tell(const std::string& request) const {
    const std::string line = fmt::format("cmd={}\n", request);
    send(socket_, line.data(), line.size(), MSG_NOSIGNAL);
  }

  // Takes no more than the line, so that polling the socket tells whether there is another.
  std::string read_line() const {
    std::string line;
    for (std::array<char, 1024> chunk; !line.ends_with('\n');) {
      is_readable_within(-1);
      const ssize_t count = recv(socket_, chunk.data(), chunk.size(), MSG_PEEK);
      if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
      if (count <= 0) return {};
      const std::string_view text(chunk.data(), static_cast<std::size_t>(count));
      const std::size_t used = std::min(text.find('\n'), text.size() - 1) + 1;
      line += text.substr(0, used);
      recv(socket_, chunk.data(), used, 0);
    }
    return line;
  }

  bool is_readable_within(int milliseconds) const {
    pollfd readable{.fd = socket_, .events = POLLIN};
    return poll(&readable, 1, milliseconds) > 0;
  }

  int socket_;
  int rank_;
  int size_;
  int program_number_ = 0;
  std::string store_;
  std::vector<std::uint64_t> hosts_;
  std::mutex mutex_;
  std::function<void()> on_barrier_done_;
  std::jthread listener_;
};

}  // namespace

std::unique_ptr<Bootstrap> connect_to_launcher() {
  const std::optional<int> socket = to_whole_number(environment_value("PMI_FD"));
  const std::optional<int> rank = to_whole_number(environment_value("PMI_RANK"));
  const std::optional<int> size = to_whole_number(environment_value("PMI_SIZE"));
  // In a child, that number may be one of our own sockets, which only listen.
  sockaddr peer{};
  socklen_t length = sizeof peer;
  if (!socket || !rank || !size || *rank >= *size || getpeername(*socket, &peer, &length) != 0) {
    return nullptr;
  }
  return std::make_unique<Client>(*socket, *rank, *size);
}

std::vector<std::uint64_t> read_process_mapping(std::string_view mapping, int rank_count) {
  constexpr std::string_view opening = "(vector,";
  if (!mapping.starts_with(opening) || !mapping.ends_with("))")) return {};
  std::vector<int> numbers;
  for (const std::string& word : split(mapping.substr(opening.size()), "(),")) {
    numbers.push_back(to_whole_number(word).value_or(-1));
    if (numbers.back() < (numbers.size() % 3 == 1 ? 0 : 1)) return {};
  }
  if (numbers.empty() || numbers.size() % 3 != 0) return {};

  std::vector<std::uint64_t> nodes;
  for (std::size_t block = 0; std::ssize(nodes) < rank_count;
       block = (block + 3) % numbers.size()) {
    const std::int64_t ranks_each = numbers[block + 2];
    const std::int64_t ranks =
        std::min(numbers[block + 1] * ranks_each, rank_count - std::ssize(nodes));
    for (std::int64_t rank = 0; rank < ranks; ++rank)
      nodes.push_back(static_cast<std::uint64_t>(numbers[block] + rank / ranks_each));
  }
  return nodes;
}

}  // namespace troupe::pmi

// PMI-1 is lines of "name=value" words on a socket: a request, and then its reply. It is lock-step:
// no request may be sent before the last one is answered, even if that one is a barrier.
#include "bootstrap/pmi_client.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <map>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "base/threads.h"

namespace troupe::pmi {
namespace {

constexpr int milliseconds_to_be_ended = 2000;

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
    call_server("init pmi_version=1 pmi_subversion=1");
    store_ = call_server("get_my_kvsname")["kvsname"];
    program_number_ = to_whole_number(call_server("get_appnum")["appnum"]).value_or(0);
    hosts_ = read_process_mapping(get("PMI_process_mapping").value_or(""), size_);
    // An irregular mapping may not fit in a value, and for an arbitrary one Slurm makes one up.
    if (size_ == 1) {
      hosts_ = {0};
    } else if (environment_value("SLURM_DISTRIBUTION").starts_with("arbitrary")) {
      hosts_.clear();
    }
    listener_ = start_library_thread([this] { listen(); });
  }
  ~Client() override { stop_listening(); }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int program_number() const override { return program_number_; }
  bool is_lock_step() const override { return true; }
  bool knows_hosts() const override { return !hosts_.empty(); }
  std::uint64_t host_of(int rank) override {
    return knows_hosts() ? hosts_[static_cast<std::size_t>(rank)]
                         : std::hash<std::string>()(host_name());
  }

  void publish(const std::string& card) override {
    if (!knows_hosts()) publish_as("host", host_name());
    publish_as("card", card);
  }
  void finish_publishing() override {
    if (knows_hosts()) return;
    for (int rank = 0; rank < size_; ++rank)
      hosts_.push_back(std::hash<std::string>()(look_up_as("host", rank)));
  }
  std::string look_up(int rank) override { return look_up_as("card", rank); }

  void start_barrier(std::function<void()> on_done) override {
    const std::scoped_lock lock(mutex_);
    is_in_barrier_.wait(true);
    on_barrier_done_ = std::move(on_done);
    tell("barrier_in");
    is_in_barrier_ = true;
    doorbell_.ring();
  }

  void leave() override {
    is_in_barrier_.wait(true);
    stop_listening();
    call_server("finalize");
  }

  // An abort has no reply and cannot wait, so it alone may follow an unanswered barrier.
  void abort(int code, const std::string& /*reason*/) override {
    stop_listening();
    // Hydra drops what it has not yet read of our output.
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      int unread = 0;
      for (int turn = 0; turn < 500 && ioctl(stream, FIONREAD, &unread) == 0 && unread > 0; ++turn)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    tell(fmt::format("abort exitcode={}", code));
    // The launcher now ends us. If we left first, Intel's could die of writing to our host's proxy,
    // and lose the code.
    pollfd hang_up{socket_, POLLRDHUP, 0};
    poll(&hang_up, 1, milliseconds_to_be_ended);
  }

 private:
  using Reply = std::map<std::string, std::string>;

  void stop_listening() {
    // A forked child has the object, but not the thread.
    if (getpid() != process_ || is_leaving_.exchange(true)) return;
    doorbell_.ring();
    listener_.join();
  }

  // Hears the end of each barrier, and of the launcher.
  void listen() {
    for (;;) {
      const bool expects_reply = is_in_barrier_;
      std::array<pollfd, 2> events{
          {{socket_, static_cast<short>(POLLRDHUP | (expects_reply ? POLLIN : 0))},
           {doorbell_.descriptor(), POLLIN}}};
      poll(events.data(), events.size(), -1);
      doorbell_.silence();
      if (is_leaving_) return;
      if (events[0].revents == 0) continue;
      if (!expects_reply || read_line().empty()) end_with_launcher();
      const std::function<void()> on_done = std::move(on_barrier_done_);
      is_in_barrier_ = false;
      is_in_barrier_.notify_all();
      on_done();
    }
  }

  // In pieces, of which all but the last begin with a plus.
  void publish_as(std::string_view name, std::string_view bytes) {
    for (std::size_t start = 0; start < bytes.size(); start += bytes_per_value) {
      call_server(fmt::format("put kvsname={} key=troupe-{}-{}-{} value={}{}", store_, name, rank_,
                              start, start + bytes_per_value < bytes.size() ? '+' : '.',
                              to_hexadecimal(bytes.substr(start, bytes_per_value))));
    }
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

  Reply call_server(const std::string& request) {
    Reply reply = exchange(request);
    if (!has_succeeded(reply)) {
      fail(ErrorClass::other, "the launcher refused the PMI request \"{}\": {}",
           request.substr(0, request.find(' ')), reply["msg"]);
    }
    return reply;
  }

  Reply exchange(const std::string& request) {
    const std::scoped_lock lock(mutex_);
    is_in_barrier_.wait(true);
    tell(request);
    Reply reply;
    for (const std::string& word : split(read_line(), white_space)) {
      const std::size_t equals = word.find('=');
      reply[word.substr(0, equals)] = word.substr(equals + 1);
    }
    if (reply.empty()) fail(ErrorClass::other, "the launcher has closed its PMI connection");
    return reply;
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
      pollfd readable{.fd = socket_, .events = POLLIN};
      poll(&readable, 1, -1);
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

  int socket_;
  int rank_;
  int size_;
  int program_number_ = 0;
  std::string store_;
  std::vector<std::uint64_t> hosts_;
  std::mutex mutex_;  // Held from a request to its reply, unless that is a barrier's.
  std::function<void()> on_barrier_done_;
  std::atomic<bool> is_in_barrier_ = false;
  std::atomic<bool> is_leaving_ = false;
  Doorbell doorbell_;  // For the listener.
  pid_t process_ = getpid();
  std::thread listener_;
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
  if (!mapping.starts_with(opening) || !mapping.ends_with(')')) return {};
  std::vector<int> numbers;
  for (std::string_view rest = mapping.substr(opening.size()); !rest.empty();) {
    const bool is_block = rest.starts_with('(');
    const std::string_view item = rest.substr(0, rest.find_first_of(is_block ? ")" : ",)"));
    const std::vector<std::string> words = split(item, "(,");
    if (words.size() != (is_block ? 3U : 1U)) return {};
    for (const std::string& word : words) {
      numbers.push_back(to_whole_number(word).value_or(-1));
      if (numbers.back() < (numbers.size() % 3 == 1 ? 0 : 1)) return {};
    }
    if (!is_block) numbers.insert(numbers.end(), {1, 1});
    rest.remove_prefix(std::min(item.size() + (is_block ? 2 : 1), rest.size()));
  }
  if (numbers.empty()) return {};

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

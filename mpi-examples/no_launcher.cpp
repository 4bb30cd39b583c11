// A world of plain forked processes. The parent is their controller: it collects a card from each
// and hands the list to all, as any actor system could.
//
//   mpicxx no_launcher.cpp -o no_launcher && ./no_launcher 4
#include <sys/socket.h>
#include <sys/wait.h>
#include <troupe.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

constexpr double timeout = 30;

// The sockets keep messages apart. Empty once the other end has closed.
std::string hear(int socket) {
  std::array<char, 65536> text{};
  const ssize_t length = recv(socket, text.data(), text.size(), 0);
  return {text.data(), length > 0 ? static_cast<std::size_t>(length) : 0};
}

void tell(int socket, const std::string& text) {
  send(socket, text.data(), text.size(), MSG_NOSIGNAL);
}

void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  std::fprintf(stderr, "%s\n", text.data());
  std::exit(1);
}

void be_member(int controller, int size) {
  troupe_member* member = nullptr;
  check(troupe_create_member(&member));
  MPI_Comm world = MPI_COMM_NULL;
  int code = TROUPE_EXCHANGE_AGAIN;
  while (code == TROUPE_EXCHANGE_AGAIN) {
    tell(controller, troupe_card(member));
    std::vector<std::string> cards(static_cast<std::size_t>(size));
    std::vector<const char*> list;
    list.reserve(cards.size());
    for (std::string& card : cards) list.push_back((card = hear(controller)).c_str());
    code = troupe_join(member, size, list.data(), timeout, &world);
  }
  check(code);

  int rank = 0;
  int sum = 0;
  MPI_Comm_rank(world, &rank);
  check(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, world));
  std::printf("rank %d of %d: the ranks add up to %d\n", rank, size, sum);
  check(troupe_leave(&member, timeout));
}

void control(const std::vector<int>& members) {
  for (;;) {
    std::vector<std::string> cards(members.size());
    std::transform(members.begin(), members.end(), cards.begin(), hear);
    if (std::count(cards.begin(), cards.end(), "") > 0) return;
    for (const int member : members) {
      for (const std::string& card : cards) tell(member, card);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  const int size = argc > 1 ? std::stoi(argv[1]) : 4;
  std::vector<int> members;
  for (int rank = 0; rank < size; ++rank) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) return 1;
    members.push_back(ends[0]);
    if (fork() == 0) {
      for (const int member : members) close(member);
      be_member(ends[1], size);
      return 0;
    }
    close(ends[1]);
  }
  control(members);
  for (const int member : members) close(member);

  int failures = 0;
  for (int status = 0; wait(&status) > 0;) failures += status != 0 ? 1 : 0;
  return failures == 0 ? 0 : 1;
}

// Two processes form 32 worlds with each other. Prints the descriptors that the first holds, and
// the nanoseconds of an idle probe, with one world and with all.
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <troupe.h>
#include <unistd.h>

enum { world_count = 32, most_card_bytes = 16384, round_count = 50, probes_in_a_round = 1000 };

static int count_descriptors(void) {
  int count = 0;
  DIR* folder = opendir("/proc/self/fd");
  while (readdir(folder)) ++count;
  closedir(folder);
  return count;
}

static long thread_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

// The best round counts, as other tests share the machine.
static long idle_probe_nanoseconds(MPI_Comm comm) {
  long best = 0;
  for (int round = 0; round < round_count; ++round) {
    const long start = thread_nanoseconds();
    for (int probe = 0, found = 0; probe < probes_in_a_round; ++probe)
      MPI_Iprobe(MPI_ANY_SOURCE, 0, comm, &found, MPI_STATUS_IGNORE);
    const long each = (thread_nanoseconds() - start) / probes_in_a_round;
    if (round == 0 || each < best) best = each;
  }
  return best;
}

static void swap_text(int line, const char* own, char* theirs) {
  if (write(line, own, strlen(own) + 1) < 0 || read(line, theirs, most_card_bytes) <= 0) exit(1);
}

int main(void) {
  static char theirs[most_card_bytes];
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) return 1;
  const int rank = fork() == 0;
  close(ends[1 - rank]);

  troupe_member* members[world_count];
  MPI_Comm worlds[world_count];
  for (int world = 0; world < world_count; ++world) {
    int code = troupe_create_member(&members[world]);
    if (code != MPI_SUCCESS) return 1;
    do {
      const char* own = troupe_card(members[world]);
      swap_text(ends[rank], own, theirs);
      const char* cards[2] = {rank == 0 ? own : theirs, rank == 0 ? theirs : own};
      code = troupe_join(members[world], 2, cards, 30, &worlds[world]);
    } while (code == TROUPE_EXCHANGE_AGAIN);
    if (code != MPI_SUCCESS) return 1;
    MPI_Barrier(worlds[world]);
    if (rank == 0 && (world == 0 || world == world_count - 1))
      printf("%d %ld\n", count_descriptors(), idle_probe_nanoseconds(worlds[0]));
  }
  for (int world = world_count - 1; world >= 0; --world) {
    if (troupe_leave(&members[world], 30) != MPI_SUCCESS) return 1;
  }
  int status = 0;
  if (rank == 0) wait(&status);
  return status != 0;
}

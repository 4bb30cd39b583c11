// Three processes with no launcher, in worlds that overlap. Runs the scenario that its argument
// names, and exits with 0 if that holds.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <troupe.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : give_up(__LINE__))

enum { process_count = 3, most_card_bytes = 16384, large_count = 50000 };
// Sets of processes, with a bit for each.
enum { first_two = 3, outer_two = 5, last_two = 6, everybody = 7 };

static struct {
  pthread_barrier_t barriers[everybody + 1];
  char cards[process_count][most_card_bytes];
  pid_t ids[process_count];
}* shared;
static int self;
static int large[large_count];

typedef struct {
  troupe_member* member;
  MPI_Comm comm;
} World;

static void give_up(int line) {
  fprintf(stderr, "process %d: line %d does not hold\n", self, line);
  _exit(1);
}

static int is_in(int set) { return set >> self & 1; }
static void barrier(int set) { pthread_barrier_wait(&shared->barriers[set]); }

static World form(int set) {
  World world = {NULL, MPI_COMM_NULL};
  if (!is_in(set)) return world;
  EXPECT(troupe_create_member(&world.member) == MPI_SUCCESS);
  int code = TROUPE_EXCHANGE_AGAIN;
  while (code == TROUPE_EXCHANGE_AGAIN) {
    snprintf(shared->cards[self], most_card_bytes, "%s", troupe_card(world.member));
    barrier(set);
    const char* cards[process_count];
    int size = 0;
    for (int process = 0; process < process_count; ++process) {
      if (set >> process & 1) cards[size++] = shared->cards[process];
    }
    code = troupe_join(world.member, size, cards, 20, &world.comm);
    barrier(set);
  }
  EXPECT(code == MPI_SUCCESS);
  MPI_Comm_set_errhandler(world.comm, MPI_ERRORS_RETURN);
  return world;
}

// Returns the set of the processes in it, or in its remote group.
static int members_of(MPI_Comm comm) {
  const int own = 1 << self;
  int set = 0;
  EXPECT(MPI_Allreduce(&own, &set, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
  return set;
}

static MPI_Comm from_group_of(World world) {
  MPI_Group group;
  MPI_Comm made;
  MPI_Comm_group(world.comm, &group);
  EXPECT(MPI_Comm_create_from_group(group, "one tag", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made) ==
         MPI_SUCCESS);
  MPI_Group_free(&group);
  return made;
}

// The last process is rank 1 of both worlds, and hears from the second world's rank 0 first.
static void one_tag(void) {
  const World first = form(outer_two);
  const World second = form(last_two);
  if (self == 0) usleep(300000);
  MPI_Comm in_first = is_in(outer_two) ? from_group_of(first) : MPI_COMM_NULL;
  MPI_Comm in_second = is_in(last_two) ? from_group_of(second) : MPI_COMM_NULL;
  if (is_in(outer_two)) EXPECT(members_of(in_first) == outer_two);
  if (is_in(last_two)) EXPECT(members_of(in_second) == last_two);
}

static void one_group_from_two_worlds(void) {
  World first = form(everybody);
  const World second = form(everybody);
  MPI_Group groups[2];
  int comparison = 0;
  MPI_Comm_group(first.comm, &groups[0]);
  MPI_Comm_group(second.comm, &groups[1]);
  MPI_Group_compare(groups[0], groups[1], &comparison);
  EXPECT(comparison == MPI_IDENT);
  MPI_Comm made = from_group_of(self == 0 ? second : first);
  troupe_leave(&first.member, 20);
  EXPECT(members_of(made) == everybody);
}

static long peak_kib(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// Processes 1 and 2 have no world in common.
static void intercommunicators(void) {
  const World leaders = form(outer_two);
  const World half = form(self < 2 ? first_two : 1 << self);
  long before = 0;
  for (int turn = 0; turn < 300; ++turn) {
    MPI_Comm both;
    MPI_Comm merged;
    EXPECT(MPI_Intercomm_create(half.comm, 0, leaders.comm, self < 2, 0, &both) == MPI_SUCCESS);
    EXPECT(members_of(both) == (self < 2 ? 1 << 2 : first_two));
    MPI_Intercomm_merge(both, 0, &merged);
    EXPECT(members_of(merged) == everybody);
    MPI_Comm_free(&merged);
    if (turn != 3) MPI_Comm_free(&both);  // From then on the two stay connected, which is quicker.
    if (turn == 100) before = peak_kib();
  }
  EXPECT(peak_kib() - before < 768);
}

static void closing_with_a_send_pending(void) {
  for (int turn = 0; turn < 4 && is_in(first_two); ++turn) {
    World world = form(first_two);
    MPI_Request send = MPI_REQUEST_NULL;
    EXPECT(members_of(world.comm) == first_two);
    if (self == 0) MPI_Issend(large, large_count, MPI_INT, 1, 0, world.comm, &send);
    troupe_leave(&world.member, 20);
    EXPECT((MPI_Wait(&send, MPI_STATUS_IGNORE) != MPI_SUCCESS) == (self == 0));
  }
}

// The second world forms after the send has begun, and needs the connection.
static void closing_on_a_stalled_peer(void) {
  if (!is_in(first_two)) return;
  World first = form(first_two);
  MPI_Request send = MPI_REQUEST_NULL;
  if (self == 0) MPI_Issend(large, large_count, MPI_INT, 1, 0, first.comm, &send);
  const World second = form(first_two);
  if (self == 0) {
    kill(shared->ids[1], SIGSTOP);
    troupe_leave(&first.member, 0.1);
    EXPECT(MPI_Wait(&send, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    kill(shared->ids[1], SIGCONT);
  }
  EXPECT(members_of(second.comm) == first_two);
}

static void run(const char* name) {
  alarm(45);
  shared->ids[self] = getpid();
  form(1 << self);  // The first world is MPI_COMM_WORLD, and would never close.
  if (strcmp(name, "one_tag") == 0) {
    one_tag();
  } else if (strcmp(name, "one_group_from_two_worlds") == 0) {
    one_group_from_two_worlds();
  } else if (strcmp(name, "intercommunicators") == 0) {
    intercommunicators();
  } else if (strcmp(name, "closing_with_a_send_pending") == 0) {
    closing_with_a_send_pending();
  } else {
    EXPECT(strcmp(name, "closing_on_a_stalled_peer") == 0);
    closing_on_a_stalled_peer();
  }
  barrier(everybody);
}

int main(int argc, char** argv) {
  EXPECT(argc == 2);
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_barrierattr_t between_processes;
  pthread_barrierattr_init(&between_processes);
  pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
  for (unsigned set = 1; set <= everybody; ++set)
    pthread_barrier_init(&shared->barriers[set], &between_processes,
                         (unsigned)__builtin_popcount(set));
  for (self = 0; self < process_count; ++self) {
    if (fork() > 0) continue;
    run(argv[1]);
    return 0;
  }
  int has_failed = 0;
  for (int status = 0; wait(&status) > 0;) has_failed |= status != 0;
  return has_failed;
}

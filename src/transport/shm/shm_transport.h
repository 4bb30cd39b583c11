#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/queue.h"
#include "transport/shm/borrowing.h"
#include "transport/shm/parcels.h"
#include "transport/shm/ring_reader.h"
#include "transport/shm/ring_writer.h"
#include "transport/socket_set.h"
#include "transport/transport.h"

namespace troupe::shm {

// Moves bytes between the processes of one node, through the rings that ring.h describes.
class ShmTransport final : public Transport {
 public:
  // Starts listening under the identity of `own_card`.
  ShmTransport(Listener& listener, Directory& directory, const Card& own_card, Heap& heap);
  ~ShmTransport() override;

  // Moves its listener to the socket folder, before any peer has called.
  void listen_in_folder(const Card& own_card);

  std::string describe(PeerId /*peer*/) override { return "shared memory"; }
  std::size_t eager_limit() const override { return largest_spill; }

  bool has_died(PeerId peer) override;
  void send(PeerId peer, Outgoing& outgoing) override;
  bool send_parcel(PeerId peer, const Outgoing& outgoing) override;
  void fetch(PeerId peer, Incoming& incoming) override;
  void forget(PeerId peer) override;
  void bar_peers() noexcept override;
  Rings rings_with(PeerId peer) override;
  bool poll() override;
  bool poll_rare_work() override;

  Sleep prepare_to_sleep() override;
  void stop_sleeping() override { set_asleep(false); }
  int descriptor() const override { return sockets_.descriptor(); }

 private:
  // All that we have with one peer. Each ring is made on first use.
  struct Link {
    PeerId peer = 0;
    std::optional<RingReader> reader;
    std::optional<RingWriter> writer;
    std::optional<Borrower> borrower;  // Comes with the reader.
    Parcels parcels;
    std::size_t lent_count = 0;  // Our offers in the heap that are not done.
    Queue<Outgoing> unsent;      // Messages and offers that found no room.
    Queue<Incoming> unasked;     // Fetches that found no room.
    Queue<Outgoing> streaming;   // Offers that the peer has asked for.
    Queue<Incoming> arriving;    // Fetches that we have asked for.
    bool is_backlogged = false;
    bool is_forgotten = false;
  };

  Link& link_to(PeerId peer);
  bool read(Link& link);
  bool handle(Link& link, const Cell& cell);
  void add_to_backlog(Link& link);
  bool work_off_backlog();
  bool write(Link& link);
  bool write_message_or_offer(Link& link, Outgoing& outgoing);
  void note_written(Outgoing& outgoing);
  void note_sent(Link& link, Outgoing& offer);
  std::uint64_t place_of(const Buffer& buffer);
  void reclaim_slots();
  void bar(Link& link) noexcept;
  void withdraw(const Error& cause);
  bool connect(Link& link);
  void attend(int socket);
  void expect(Descriptor connection, std::uint64_t name);
  void welcome(PeerId peer, Descriptor connection);
  void set_asleep(bool is_asleep);

  Listener& listener_;
  Directory& directory_;
  Heap& heap_;
  std::uint64_t secret_;
  bool has_membarrier_;
  SlotPool pool_;
  std::vector<std::unique_ptr<Link>> links_;  // By rank.
  std::vector<Link*> readable_;
  std::vector<Link*> writable_;
  std::vector<Link*> backlog_;  // The links with something to write.
  SocketSet sockets_;
  Descriptor listening_socket_;
  std::map<PeerId, Descriptor> expected_;  // Connections whose greeting has not come yet.
};

}  // namespace troupe::shm

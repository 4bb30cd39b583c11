#pragma once

#include <list>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "transport/shm/acceptor.h"
#include "transport/shm/link.h"
#include "transport/shm/watch_list.h"
#include "transport/socket_set.h"
#include "transport/transport.h"

namespace troupe::shm {

// Moves bytes between the processes of one node, through the rings that ring.h describes.
class ShmTransport final : public Transport {
 public:
  // A rendezvous protocol that has more to do than to answer messages.
  class LinkUser {
   public:
    // Does a little of its work with that peer, whose link has a writer. Returns whether it could.
    virtual bool advance(Link& link) = 0;
    virtual bool has_work(PeerId peer) const = 0;
    // For one that stops waiting for a peer after a time. As in ProgressSource.
    virtual bool poll_rarely(Time /*now*/) { return false; }
    virtual bool has_time_limit() const { return false; }

   protected:
    ~LinkUser() = default;
  };

  // Starts listening under the identity of our own card.
  ShmTransport(Listener& listener, Peers& peers, Heap& heap);

  // Moves its listener to the socket folder, before any peer has called.
  void listen_in_folder() { acceptor_.listen_in_folder(); }

  std::string describe(PeerId /*peer*/) override { return "shared memory"; }
  std::size_t eager_limit() const override { return largest_eager_payload; }
  bool has_died(PeerId peer) override;
  Link* open(PeerId peer) override;
  void send(const Route& route, Outgoing& outgoing) override;
  void post(const Route& route, const Header& header, std::span<const std::byte> payload) override;
  void withdraw(const Route& route) override;
  void disconnect(PeerId peer, bool is_graceful) override;

  bool poll() override;
  bool poll_rarely(Time now) override;
  void tick(Time /*now*/) override { watch_list_.sweep(); }
  Sleep prepare_to_sleep() override;
  void stop_sleeping(bool /*is_readable*/) override { set_asleep(false); }
  int descriptor() const override { return sockets_.descriptor(); }
  void on_breakdown(const Error& cause) noexcept override;

  // How many rings a poll looks at.
  std::size_t watched_ring_count() const { return watch_list_.watched().size(); }

  // For the protocols:

  void add_link_user(LinkUser& user) { link_users_.push_back(&user); }
  Link& link_to(PeerId peer) {
    return peer < links_.size() && links_[peer] ? *links_[peer] : add_link(peer);
  }
  // Has the link users advanced until they have no more work with that peer.
  void add_to_backlog(Link& link);
  // Takes back the bounce buffers that any reader has finished with.
  void reclaim_bounce_buffers();
  Heap& heap() const { return heap_; }
  Peers& peers() const { return peers_; }
  // Once it returns, the peer touches our heap no more until it is told which world that is for.
  void bar_from_heap(Link& link) noexcept;

 private:
  // A copy of what `post` could not write at once.
  struct Posted : Outgoing {
    std::vector<std::byte> bytes;
  };

  enum class Dialled : std::uint8_t { connected, try_later, gone };

  Link& add_link(PeerId peer);
  bool connect(Link& link);
  Dialled dial(Link& link);
  void show_ready_set(Link& link);
  void accept(PeerId peer, Descriptor connection, const SharedFiles& files);
  void enqueue(Link& link, Outgoing& outgoing);
  void end_send(Outgoing& outgoing);
  bool read(Link& link);
  bool read_part(Link& link, const Cell& cell);
  bool write(Link& link);
  bool work_off_backlog();
  void attend(int socket);
  void on_hang_up(int socket);
  void close_reader(Link& link);
  void close_writer(Link& link);
  bool close_unused(PeerId peer);
  void drop_stopped_writers(const auto& is_done);
  void set_asleep(bool is_asleep);

  Listener& listener_;
  Peers& peers_;
  Heap& heap_;
  Outbox outbox_;
  WatchList watch_list_{outbox_.segment->ready_set};
  std::vector<LinkUser*> link_users_;
  std::vector<std::unique_ptr<Link>> links_;  // By peer.
  std::vector<Link*> readable_;
  std::vector<Link*> writable_;
  std::vector<Link*> backlog_;  // The links with something to write.
  std::set<PeerId> closing_;    // Those that no world uses, and whose rings are still needed.
  std::list<RingWriter> stopped_writers_;  // Their readers may yet read eager pages.
  std::map<const Outgoing*, std::unique_ptr<Posted>> posted_;
  std::uint64_t reader_count_ = 0;
  std::uint32_t writer_count_ = 0;
  SocketSet sockets_;
  Acceptor acceptor_{peers_, sockets_};
};

}  // namespace troupe::shm

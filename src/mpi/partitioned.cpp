// Partitioned communication. The partitions travel as one message, once all are ready.
#include "mpi/entry.h"
#include "mpi/fortran_sections.h"
#include "mpi/status.h"
#include "mpi/transfers.h"
#include "runtime/pairing.h"

namespace troupe::mpi {
namespace {

Reference<Pairing> pair_up(UserCommunicator& communicator, const Transfer& transfer, bool sends) {
  auto pairing = make<Pairing>(communicator, transfer, sends);
  Process::get().adopt(*pairing);
  return pairing;
}

}  // namespace

// These have the same names in both fronts, so either can use a request that the other has made.

class PartitionedSend final : public UserRequest {
 public:
  PartitionedSend(UserCommunicator& communicator, const Transfer& send, int partitions)
      : UserRequest(communicator),
        send_(send),
        pairing_(pair_up(communicator, send, true)),
        is_ready_(static_cast<std::size_t>(partitions)) {}

  void start() override {
    request_.is_done = false;
    is_ready_.assign(is_ready_.size(), false);
    unready_count_ = is_ready_.size();
    send_if_ready();
  }
  bool is_done() const override { return request_.is_done; }
  void list_dependencies(Dependencies& dependencies) override {
    unready_count_ > 0 ? UserRequest::list_dependencies(dependencies)
                       : add_unless_done(dependencies, request_);
  }
  Outcome outcome() override { return {.failure = pairing_->channel->failure_of(request_)}; }

  bool lacks_one_partition() const { return unready_count_ == 1; }
  void mark_ready(int partition) {
    const auto index = static_cast<std::size_t>(
        to_index(partition, is_ready_.size(), ErrorClass::argument, "partition"));
    if (is_ready_[index]) fail(ErrorClass::argument, "partition {} is ready already", partition);
    is_ready_[index] = true;
    --unready_count_;
    send_if_ready();
  }

 private:
  void send_if_ready() {
    if (unready_count_ == 0) troupe::start(request_, *pairing_->channel, send_);
  }

  Transfer send_;
  Reference<Pairing> pairing_;
  std::vector<bool> is_ready_;
  std::size_t unready_count_ = 0;
  SendRequest request_;
};

class PartitionedReceive final : public UserRequest {
 public:
  PartitionedReceive(UserCommunicator& communicator, const Transfer& receive, int partitions)
      : UserRequest(communicator),
        partition_count(static_cast<std::size_t>(partitions)),
        receive_(receive),
        pairing_(pair_up(communicator, receive, false)) {}

  ~PartitionedReceive() override { pairing_->on_channel = nullptr; }

  void start() override {
    const auto post = [this] { troupe::start(request_, *pairing_->channel, receive_); };
    if (pairing_->channel) return post();
    pairing_->on_channel = post;
  }
  bool is_done() const override {
    return pairing_->channel ? request_.is_done : pairing_->is_done();
  }
  void list_dependencies(Dependencies& dependencies) override {
    pairing_->channel ? add_unless_done(dependencies, request_)
                      : pairing_->list_dependencies(dependencies);
  }
  Outcome outcome() override {
    return pairing_->channel ? outcome_of(request_, *pairing_->channel, receive_)
                             : pairing_->outcome();
  }

  std::size_t partition_count;

 private:
  Transfer receive_;
  Reference<Pairing> pairing_;
  ReceiveRequest request_;
};

namespace {

Count total_count(int partitions, Count count) {
  if (partitions < 0)
    fail(ErrorClass::argument, "the number of partitions is {}, but must be 0 or more", partitions);
  return checked_product(partitions, static_cast<Count>(to_count(count)));
}

void make_send(Call& call, const void* data, int partitions, Count count, MPI_Datatype type,
               int destination, int tag, MPI_Comm comm, MPI_Info /*info*/, MPI_Request* handle) {
  UserCommunicator& communicator = call.communicator(comm);
  const Transfer send =
      check_send(call, data, total_count(partitions, count), type, destination, tag, communicator);
  call.take_form(Form::persistent, handle);
  call.launch(make<PartitionedSend>(communicator, send, partitions));
}

void make_receive(Call& call, void* data, int partitions, Count count, MPI_Datatype type,
                  int source, int tag, MPI_Comm comm, MPI_Info /*info*/, MPI_Request* handle) {
  UserCommunicator& communicator = call.communicator(comm);
  const Transfer receive = check_receive(call, data, total_count(partitions, count), type, source,
                                         to_send_tag(tag), communicator);
  if (receive.peer == any)
    fail(ErrorClass::rank,
         "the source is MPI_ANY_SOURCE, but a partitioned receive must name a rank");
  call.take_form(Form::persistent, handle);
  call.launch(make<PartitionedReceive>(communicator, receive, partitions));
}

// Null unless its buffer is a section of a Fortran array.
RequestOnCopies* as_section(MPI_Request handle) {
  return dynamic_cast<RequestOnCopies*>(&to_request(handle));
}

template <typename Partitioned>
Partitioned& to_partitioned(Call& call, MPI_Request handle, const char* maker) {
  const RequestOnCopies* section = as_section(handle);
  auto* request = dynamic_cast<Partitioned*>(section ? &section->inner() : &to_request(handle));
  if (request == nullptr) fail(ErrorClass::request, "the request must be one that {} made", maker);
  call.raise_errors_on(*request->communicator());
  return *request;
}

void ready_list(Call& call, int count, const int* partitions, MPI_Request handle) {
  auto& send = to_partitioned<PartitionedSend>(call, handle, "MPI_Psend_init");
  if (!send.is_active) fail(ErrorClass::request, "the request is not active; call MPI_Start first");
  for (const int partition : to_array(partitions, count, "partitions")) {
    if (auto* section = send.lacks_one_partition() ? as_section(handle) : nullptr) section->take();
    send.mark_ready(partition);
  }
}

void ready(Call& call, int partition, MPI_Request handle) {
  ready_list(call, 1, &partition, handle);
}

void ready_range(Call& call, int first, int last, MPI_Request handle) {
  for (int partition = first; partition <= last; ++partition) ready(call, partition, handle);
}

void has_arrived(Call& call, MPI_Request handle, int partition, int* flag) {
  int& result = output(flag, "flag");
  result = 1;
  if (TROUPE_IS(handle, MPI_REQUEST_NULL)) return;
  const auto& receive = to_partitioned<PartitionedReceive>(call, handle, "MPI_Precv_init");
  to_index(partition, receive.partition_count, ErrorClass::argument, "partition");
  result =
      call.process.engine.progress.test([&] { return !receive.is_active || receive.is_done(); });
  if (auto* section = result ? as_section(handle) : nullptr) section->give_back();
}

}  // namespace

TROUPE_ENTRY_AND_LARGE(MPI_Psend_init, 9, make_send);
TROUPE_ENTRY_AND_LARGE(MPI_Precv_init, 9, make_receive);
TROUPE_ENTRY(MPI_Pready, 2, ready);
TROUPE_ENTRY(MPI_Pready_range, 3, ready_range);
TROUPE_ENTRY(MPI_Pready_list, 3, ready_list);
TROUPE_ENTRY(MPI_Parrived, 3, has_arrived);

}  // namespace troupe::mpi

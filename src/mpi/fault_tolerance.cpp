// The calls of mpi-ext.h by which a program survives a lost rank, known as ULFM.
#include "mpi/entry.h"
#include "mpi/new_communicator.h"

namespace troupe::mpi {
namespace {

void revoke(Call& call, MPI_Comm comm) {
  const UserCommunicator& communicator = call.communicator(comm);
  communicator.revoke(
      {ErrorClass::revoked,
       fmt::format("rank {} of the world has revoked {}; MPIX_Comm_shrink makes a new communicator",
                   communicator.world().self().rank, communicator.record()->title())});
}

void is_revoked(Call& call, MPI_Comm comm, int* flag) {
  const UserCommunicator& communicator = call.communicator(comm);
  output(flag, "flag") =
      call.process.engine.progress.test([&] { return communicator.failure() != nullptr; });
}

void shrink(Call& call, MPI_Comm comm, MPI_Comm* handle) {
  const UserCommunicator& parent = call.communicator(comm);
  const NewCommunicator created(handle);
  const auto agreement = call.process.agreements.start(parent);
  wait_for(*agreement, parent);
  created.give(parent, agreement->survivors());
}

// Sets the flag, and then throws if a failure has not been acknowledged.
void report_agreement(const Agreement& agreement, int& flag) {
  flag = agreement.flag();
  if (const Failure* loss = agreement.unacknowledged_loss()) throw loss->error();
}

void agree(Call& call, MPI_Comm comm, int* flag) {
  const UserCommunicator& communicator = call.communicator(comm);
  const auto agreement = call.process.agreements.start(communicator, output(flag, "flag"));
  wait_for(*agreement, communicator);
  report_agreement(*agreement, *flag);
}

class AgreementRequest final : public UserRequest {
 public:
  AgreementRequest(UserCommunicator& communicator, int& flag)
      : UserRequest(communicator), flag_(flag) {}

  void start() override { agreement_ = Process::get().agreements.start(*communicator(), flag_); }
  bool is_done() const override { return agreement_->is_reached(); }
  void list_dependencies(Dependencies& dependencies) override {
    if (!is_done())
      dependencies.push_back(communicator()->dependency_on(Dependency::Kind::agreement));
  }
  Outcome outcome() override try {
    report_agreement(*agreement_, flag_);
    return {};
  } catch (const Error&) {
    return {.failure = std::current_exception()};
  }

 private:
  int& flag_;
  std::shared_ptr<const Agreement> agreement_;
};

void start_agreeing(Call& call, MPI_Comm comm, int* flag, MPI_Request* request) {
  UserCommunicator& communicator = call.communicator(comm);
  call.take_form(Form::nonblocking, request);
  call.launch(make<AgreementRequest>(communicator, output(flag, "flag")));
}

// The communicator's record of failed ranks, after polling for new failures.
CommunicatorRecord& record_of(Call& call, MPI_Comm comm) {
  CommunicatorRecord& record = *call.communicator(comm).record();
  call.process.engine.progress.catch_up();
  return record;
}

template <bool only_acknowledged>
void get_lost(Call& call, MPI_Comm comm, MPI_Group* handle) {
  const CommunicatorRecord& record = record_of(call, comm);
  std::vector<PeerId> peers = record.lost;
  if (only_acknowledged) peers.resize(record.acknowledged_count);
  output(handle, "group") = publish(std::make_shared<const Group>(std::move(peers)),
                                    call.communicator(comm).session, record.world().number);
}

void acknowledge(Call& call, MPI_Comm comm, int count, int* total) {
  CommunicatorRecord& record = record_of(call, comm);
  int& result = output(total, "number acknowledged");
  record.acknowledged_count =
      std::clamp(to_count(count), record.acknowledged_count, record.lost.size());
  result = static_cast<int>(record.acknowledged_count);
}

void acknowledge_all(Call& call, MPI_Comm comm) {
  int total = 0;
  acknowledge(call, comm, std::numeric_limits<int>::max(), &total);
}

}  // namespace

TROUPE_ENTRY(MPIX_Comm_revoke, 1, revoke);
TROUPE_ENTRY(MPIX_Comm_is_revoked, 2, is_revoked);
TROUPE_ENTRY(MPIX_Comm_shrink, 2, shrink);
TROUPE_ENTRY(MPIX_Comm_agree, 2, agree);
TROUPE_ENTRY(MPIX_Comm_iagree, 3, start_agreeing);
TROUPE_ENTRY(MPIX_Comm_get_failed, 2, get_lost<false>);
TROUPE_ENTRY(MPIX_Comm_ack_failed, 3, acknowledge);
TROUPE_ENTRY(MPIX_Comm_failure_ack, 1, acknowledge_all);
TROUPE_ENTRY(MPIX_Comm_failure_get_acked, 2, get_lost<true>);

}  // namespace troupe::mpi

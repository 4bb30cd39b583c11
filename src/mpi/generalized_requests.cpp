// Generalized requests, whose work the program does itself.
#include "mpi/entry.h"
#include "mpi/error_codes.h"
#include "mpi/status.h"

namespace troupe::mpi {

// This base has the same name in both ABIs' libraries, so either can complete the other's request.
class CompletableRequest : public UserRequest {
 public:
  virtual void complete() = 0;
};

namespace {

class GeneralizedRequest final : public CompletableRequest {
 public:
  GeneralizedRequest(MPI_Grequest_query_function* query, MPI_Grequest_free_function* release,
                     MPI_Grequest_cancel_function* cancel, void* state)
      : query_(query), release_(release), cancel_(cancel), state_(state) {}

  // The program needs the handle to complete the request, even if it has freed it.
  void start() override { Process::get().handles.publish(*this); }
  bool is_done() const override { return is_done_; }

  void complete() override {
    if (std::exchange(is_done_, true))
      fail(ErrorClass::request, "the request has been completed already");
    const Reference<UserRequest> kept = *this;
    Process::get().handles.release(*this);
    if (is_retired_) call_back("free", release_);
  }

  Outcome outcome() override {
    MPI_Status status{};
    write_status(&status, {});
    try {
      call_back("query", query_, &status);
    } catch (const Error&) {
      return {.failure = std::current_exception()};
    }
    return read_status(status);
  }

  void cancel() override { call_back("cancel", cancel_, int{is_done_}); }

  void retire() override {
    is_retired_ = true;
    if (is_done_) call_back("free", release_);
  }

 private:
  void call_back(const char* name, auto* function, auto... arguments) const {
    if (function == nullptr) return;
    const EngineLock::Released released(Process::get().engine.progress.lock());
    check_callback(function(state_, arguments...), name);
  }

  MPI_Grequest_query_function* query_;
  MPI_Grequest_free_function* release_;
  MPI_Grequest_cancel_function* cancel_;
  void* state_;
  bool is_done_ = false;
  bool is_retired_ = false;
};

void start_request(Call& call, MPI_Grequest_query_function* query,
                   MPI_Grequest_free_function* release, MPI_Grequest_cancel_function* cancel,
                   void* state, MPI_Request* handle) {
  call.take_form(Form::nonblocking, handle);
  call.launch(make<GeneralizedRequest>(query, release, cancel, state));
}

void complete_request(Call& /*call*/, MPI_Request handle) {
  auto* request = dynamic_cast<CompletableRequest*>(&to_request(handle));
  if (request == nullptr)
    fail(ErrorClass::request, "the request must be one that MPI_Grequest_start made");
  request->complete();
}

}  // namespace

TROUPE_ENTRY(MPI_Grequest_start, 5, start_request);
TROUPE_ENTRY(MPI_Grequest_complete, 1, complete_request);

}  // namespace troupe::mpi

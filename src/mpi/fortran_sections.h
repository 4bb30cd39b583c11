// Fortran's array sections. The standard has one behave as a contiguous copy of itself would.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "mpi/fortran.h"
#include "runtime/user_request.h"

struct FortranCopies {
  struct Copy {
    void take();
    void give_back() const;

    troupe::Datatype shape;
    void* base;
    std::size_t element_bytes;
    bool is_written;
    std::vector<std::byte> packed;
    std::vector<std::byte> original;  // Only if it is written.
  };
  std::deque<Copy> all;
};

namespace troupe::mpi {

// Stands in for a request that works on copies.
class RequestOnCopies final : public UserRequest {
 public:
  RequestOnCopies(UserRequest& inner, std::unique_ptr<FortranCopies> copies);

  UserRequest& inner() const { return *inner_; }
  // A partitioned request is filled after it starts, and read before it completes.
  void take();
  void give_back();

  Subject* subject() const override { return inner_->subject(); }
  void start() override;
  bool is_done() const override { return inner_->is_done(); }
  bool is_interrupted() const override { return inner_->is_interrupted(); }
  void list_dependencies(Dependencies& dependencies) override {
    inner_->list_dependencies(dependencies);
  }
  Outcome outcome() override;
  void cancel() override { inner_->cancel(); }
  void retire() override;

 private:
  Reference<UserRequest> inner_;
  std::unique_ptr<FortranCopies> copies_;
  bool has_given_back_ = false;
};

}  // namespace troupe::mpi

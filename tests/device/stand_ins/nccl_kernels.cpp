// The stand-in for NCCL: putting groups on streams, and running them there.
#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "device/stand_ins/communicator.h"

namespace stand_in {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct Submission {
  std::vector<Kernel> kernels;
  int askings_left = 3;
};

// A kernel may start once all of earlier groups on its GPU have ended.
struct Turnstile {
  long launched = 0;
  std::atomic<long> ended = 0;
};

struct Launched {
  Kernel kernel;
  Turnstile& turnstile;
  long turn;
};

std::mutex& mutex = *new std::mutex;
auto& submissions = *new std::list<Submission>;
auto& turnstiles = *new std::map<int, Turnstile>;

Mailbox::End& own_end(const Message& message) {
  return message.mailbox->ends.at(message.sends ? 1 : 0);
}
Mailbox::End& other_end(const Message& message) {
  return message.mailbox->ends.at(message.sends ? 0 : 1);
}

// Moves one piece if it can. Returns whether it did.
bool move(Message& message, ncclComm& communicator) {
  Mailbox& mailbox = *message.mailbox;
  if (own_end(message).ended != message.number) return false;
  const std::size_t bytes = std::min(mailbox.bytes.size(), message.bytes - message.moved);
  if (message.sends && other_end(message).ended > message.number) {
    ++own_end(message).ended;
  } else if (message.sends && !mailbox.is_full && bytes > 0) {
    mailbox.signature = message.signature;
    std::memcpy(mailbox.bytes.data(), message.data + message.moved, bytes);
    message.moved += bytes;
    mailbox.is_full = true;
  } else if (!message.sends && (mailbox.is_full || bytes == 0)) {
    if (bytes > 0 && mailbox.signature != message.signature) {
      communicator.state =
          complain(ncclInvalidUsage, mailbox.signature.call == message.signature.call
                                         ? "the ranks' counts, types or roots differ"
                                         : "the ranks' calls are in unlike order");
      return false;
    }
    std::copy_n(mailbox.bytes.data(), bytes, message.data + message.moved);
    message.moved += bytes;
    if (bytes > 0) mailbox.is_full = false;
    if (message.moved == message.bytes) ++own_end(message).ended;
  } else {
    return false;
  }
  return true;
}

// Whether one end has come to a message that the other has queued behind something else.
bool is_kept_waiting(const Mailbox::End& end, const Mailbox::End& other) {
  return end.started > other.started && other.called > other.started;
}

bool keeps_waiting(const CUuuid& gpu) {
  for (const std::shared_ptr<ncclComm>& communicator : live_communicators()) {
    for (int peer = 0; peer < communicator->size; ++peer) {
      if (std::memcmp(&communicator->gpu_of(peer), &gpu, sizeof gpu) != 0) continue;
      for (const int kind : {0, 1, 2, 3}) {
        const Message any{&communicator->mailbox(peer, kind % 2 == 1, kind >= 2), kind % 2 == 1};
        if (is_kept_waiting(other_end(any), own_end(any))) return true;
      }
    }
  }
  return false;
}

bool is_deadlocked(const Kernel& kernel) {
  return std::ranges::any_of(kernel.messages, [&](const Message& message) {
    return is_kept_waiting(own_end(message), other_end(message)) &&
           keeps_waiting(kernel.communicator->gpu_of(message.peer));
  });
}

void run(Kernel& kernel) {
  ncclComm& communicator = *kernel.communicator;
  if (stand_in_is_broken("death")) raise(SIGKILL);
  if (stand_in_is_broken("kernel"))
    communicator.state = complain(ncclSystemError, "the stand-in's network is down");
  for (const Message& message : kernel.messages) ++own_end(message).started;
  const auto has_ended = [](const Message& message) {
    return own_end(message).ended > message.number;
  };
  for (Clock::time_point last_hope = Clock::now();
       !std::ranges::all_of(kernel.messages, has_ended);) {
    if (communicator.state != ncclSuccess) return;
    bool has_moved = false;
    for (Message& message : kernel.messages) has_moved |= move(message, communicator);
    if (!has_moved) std::this_thread::sleep_for(50us);
    if (has_moved || !is_deadlocked(kernel)) last_hope = Clock::now();
    if (Clock::now() > last_hope + 1s)
      communicator.state = complain(
          ncclInvalidUsage, "the ranks' calls are in unlike order, and wait for each other");
  }
  for (const auto& step : kernel.last_steps) step();
}

void launch(std::vector<Kernel>& kernels) {
  ++std::atomic_ref(stand_in_counts()->launches);
  const int gpu = kernels.front().communicator->gpu;
  Turnstile& turnstile = turnstiles[gpu];
  const long turn = std::exchange(turnstile.launched, turnstile.launched + std::ssize(kernels));
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, gpu);
  cuCtxPushCurrent(context);
  for (Kernel& kernel : kernels) {
    ++kernel.communicator->running_kernels;
    CUstream stream = kernel.stream;
    const auto on_stream = [](void* argument) {
      const std::unique_ptr<Launched> launched(static_cast<Launched*>(argument));
      while (launched->turnstile.ended < launched->turn) std::this_thread::sleep_for(50us);
      run(launched->kernel);
      ++launched->turnstile.ended;
      --launched->kernel.communicator->running_kernels;
    };
    cuLaunchHostFunc(stream, on_stream, new Launched{std::move(kernel), turnstile, turn});
  }
  cuCtxPopCurrent(&context);
}

// The first send between two ranks waits for both hosts.
bool is_connected(const Kernel& kernel) {
  return std::ranges::all_of(kernel.messages, [](const Message& message) {
    return message.signature.call != Signature::Call::send || other_end(message).called > 0;
  });
}

}  // namespace

void submit(std::vector<Kernel> group) {
  for (Kernel& kernel : group) {
    for (Message& message : kernel.messages) message.number = own_end(message).called++;
  }
  const std::scoped_lock lock(mutex);
  submissions.push_back({std::move(group)});
}

bool advance(const ncclComm& communicator) {
  const std::scoped_lock lock(mutex);
  const auto own = std::ranges::find_if(submissions, [&](const Submission& submission) {
    return std::ranges::any_of(submission.kernels, [&](const Kernel& kernel) {
      return kernel.communicator.get() == &communicator;
    });
  });
  if (own == submissions.end()) return true;
  if (--own->askings_left > 0 || !std::ranges::all_of(own->kernels, is_connected)) return false;
  launch(own->kernels);
  submissions.erase(own);
  return true;
}

}  // namespace stand_in

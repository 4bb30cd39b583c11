// The stand-in for libcuda: streams and events.
#include <future>

#include "device/stand_ins/streams.h"

struct CUevent_st {
  int gpu;
  std::shared_future<void> latest;  // Of its recordings.
};

namespace {

std::atomic<bool> is_any_capturing = false;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

}  // namespace

using stand_in::current_context;
using stand_in::resolve;

CUstream stand_in::resolve(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY ? &current_context()->default_stream
                                                         : stream;
}

int stand_in_gpu_of(CUstream stream) { return resolve(stream)->gpu; }

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  STAND_IN_ADMIT();
  *stream = new CUstream_st(current_context()->gpu);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  STAND_IN_ADMIT();
  resolve(stream)->wait();
  return CUDA_SUCCESS;
}

// It captures nothing, but forbids what a capture in global mode does.
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  STAND_IN_ADMIT();
  is_any_capturing = stream->is_capturing = true;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  STAND_IN_ADMIT();
  is_any_capturing = stream->is_capturing = false;
  *graph = nullptr;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  STAND_IN_ADMIT();
  *status = resolve(stream)->is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                          : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  STAND_IN_ADMIT();
  resolve(stream)->add([=] { function(argument); });
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  STAND_IN_ADMIT();
  *event = new CUevent_st{current_context()->gpu};
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  STAND_IN_ADMIT();
  if (resolve(stream)->gpu != event->gpu) return CUDA_ERROR_INVALID_HANDLE;
  const auto happening = std::make_shared<std::promise<void>>();
  event->latest = happening->get_future();
  resolve(stream)->add([happening] { happening->set_value(); });
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  STAND_IN_ADMIT();
  if (is_any_capturing && capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (!event->latest.valid() ||
      event->latest.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    return CUDA_SUCCESS;
  std::this_thread::yield();  // A real GPU would not need this CPU.
  return CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  STAND_IN_ADMIT();
  if (event->latest.valid()) resolve(stream)->add([latest = event->latest] { latest.wait(); });
  return CUDA_SUCCESS;
}

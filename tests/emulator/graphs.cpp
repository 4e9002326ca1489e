// Stream capture, as CUDA's global mode has it, and graphs that replay what was captured.
#include "graphs.hpp"

#include <map>
#include <memory>
#include <vector>

#include "cuda_runtime.h"

struct Graph {
  std::vector<std::function<void()>> nodes;
  std::map<const void*, long> uses;  // The number of the allocation behind each pointer.
  bool is_spoilt = false;
};

namespace emulator {
namespace {

// Never destroyed, since static objects of the tests free device memory late.
auto& captures = *new std::map<void*, std::unique_ptr<Graph>>;

cudaError_t hand_over(Graph** to, std::unique_ptr<Graph> graph) {
  *to = graph.release();
  count_live(1);
  return cudaSuccess;
}

}  // namespace

bool record(void* stream, std::function<void()>& work) {
  const auto found = captures.find(stream);
  if (found != captures.end()) found->second->nodes.push_back(std::move(work));
  return found != captures.end();
}

void record_use(const void* pointer) {
  for (auto& [stream, graph] : captures) graph->uses[pointer] = allocation_number(pointer);
}

bool breaks_capture() {
  const std::lock_guard lock(runtime_mutex());
  for (auto& [stream, graph] : captures) graph->is_spoilt = true;
  return !captures.empty();
}

}  // namespace emulator

using namespace emulator;  // NOLINT(google-build-using-namespace): the rest of the file is its face to the outside.

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const std::lock_guard lock(runtime_mutex());
  if (stream == nullptr || captures.contains(stream)) return cudaErrorStreamCaptureUnsupported;
  captures[stream] = std::make_unique<Graph>();
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const std::lock_guard lock(runtime_mutex());
  if (call_fails()) return cudaErrorLaunchFailure;
  const auto found = captures.find(stream);
  *status = found == captures.end()    ? cudaStreamCaptureStatusNone
            : found->second->is_spoilt ? cudaStreamCaptureStatusInvalidated
                                       : cudaStreamCaptureStatusActive;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::lock_guard lock(runtime_mutex());
  *graph = nullptr;
  auto ended = captures.extract(stream);
  if (ended.empty()) return cudaErrorInvalidValue;
  return ended.mapped()->is_spoilt ? cudaErrorStreamCaptureInvalidated : hand_over(graph, std::move(ended.mapped()));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long /*flags*/) {
  return hand_over(executable, std::make_unique<Graph>(*graph));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  enqueue(stream, [graph = *executable] {
    for (const auto& [pointer, number] : graph.uses) {
      if (allocation_number(pointer) != number) violation("a graph ran after its memory was freed");
    }
    for (const auto& node : graph.nodes) node();
  });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  count_live(-1);
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return cudaGraphDestroy(executable); }

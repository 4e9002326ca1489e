// The variables that the manual's C++ and CUDA fragments take for granted. Each fragment gets a scope of its own, and
// fails by throwing.
#include <cuda_runtime.h>

#include <linreg/mpi.hpp>

#include <iostream>

using linreg::Index;

constexpr Index n = 300, d = 3, k = 1;

template <class T = double, class F>
std::vector<T> tabulate(Index count, F value) {
  std::vector<T> values;
  for (Index i = 0; i < count; ++i) values.push_back(static_cast<T>(value(i)));
  return values;
}

const auto features = tabulate(n * d, [](Index i) { return std::sin(i * i); });
const auto targets = tabulate(n, [](Index i) { return 3 * features[i] - 2 * features[n + i] + std::cos(i * i); });
const auto weights = tabulate(n, [](Index i) { return 1 + i % 3; });

void run_on_host() {
  const double* const data = features.data();
  const auto x = linreg::col_major(data, n, d), new_x = x, x_chunk = x, my_x = x;
  const auto y = linreg::column(targets), y_chunk = y, my_y = y;
  const auto two_targets = x.slice_cols(0, 2);
  const auto halves = tabulate<std::uint16_t>(n * d, [](Index i) { return 0x3C00 + i; });
  const auto ids = tabulate<Index>(n, [](Index i) { return i % 10; }), units = ids, new_units = ids, stocks = ids;
  const auto years = tabulate<Index>(n, [](Index i) { return i % 7; }), new_years = years;
  const auto firms = ids;

  // A sparse X with one entry in each row.
  const Index count = n;
  const auto row_starts = tabulate<int>(n + 1, [](Index i) { return i; });
  const auto columns = tabulate<int>(n, [](Index i) { return i % d; });
  const double* const values = data;
  const int *const offsets = row_starts.data(), *const indices = columns.data();

  std::vector<double> written(2 * n);
  const auto out = linreg::column(written.data(), n);
  const auto bounds = linreg::col_major(written.data(), n, 2), residuals_and_leverages = bounds;
  const linreg::Options options;
  const linreg::Summary summary = linreg::summarize(x, y);
  const int my_gpu = 0;
#include "cpp.inc"
}

struct Pool {
  static void* allocate(std::size_t bytes, cudaStream_t stream) {
    void* block = nullptr;
    cudaMallocAsync(&block, bytes, stream);
    return block;
  }
  static void deallocate(void* block, std::size_t /*bytes*/, cudaStream_t stream) { cudaFreeAsync(block, stream); }
};

template <class T>
T* upload(const std::vector<T>& values, cudaStream_t stream) {
  void* const block = Pool::allocate(values.size() * sizeof(T), stream);
  cudaMemcpyAsync(block, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice, stream);
  cudaStreamSynchronize(stream);
  return static_cast<T*>(block);
}

void run_on_gpu() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  const auto zeros = [&](Index count) { return upload(std::vector<double>(count), stream); };
  const auto device = linreg::Device::cuda(0, stream);
  const auto where = linreg::Memory::device;
  const double *const d_x = upload(features, stream), *const d_y = upload(targets, stream);
  double *const w = zeros(d), *const b = zeros(k), *const dw = zeros(d), *const db = zeros(k);
  const auto x = linreg::col_major(d_x, n, d, where);
  const auto y = linreg::column(d_y, n, where);
  const auto s = linreg::column(upload(weights, stream), n, where);
  const auto out = linreg::column(zeros(n), n, where);
  auto* const status = upload<linreg::QueuedStatus>({linreg::QueuedStatus::ok}, stream);
  const auto copy_to_host = [&](const linreg::QueuedStatus* there) {
    linreg::QueuedStatus here{};
    cudaMemcpyAsync(&here, there, sizeof here, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    return here;
  };
  const int steps = 2;
  const auto step = [&] { linreg::queued_predict(x, {linreg::column(w, d, where)}, out, status, device); };
  cudaGraph_t graph = nullptr;
  const Pool my_pool;
#include "cuda.inc"
  linreg::check(copy_to_host(status));
  if (graph == nullptr) throw std::runtime_error("no graph was captured");
}

int main(int count, char** words) {
  MPI_Init(&count, &words);
  run_on_host();
  run_on_gpu();
  MPI_Finalize();
}

// A closure model that learns inside a time loop. Each step advances a field, takes the gradient of the model's error,
// updates the model and predicts with it. It also fits the field to fixed modes, whose factor is kept. The step is
// captured once as a CUDA graph, and the host then only launches it.
#include <linreg/linreg.hpp>

#include <thrust/device_vector.h>

#include <cmath>
#include <cstdio>
#include <memory>
#include <stdexcept>

constexpr int kCells = 100'000;
constexpr int kFeatures = 2;
constexpr int kTerms = kFeatures + 1;  // The intercept comes last.
constexpr int kModes = 4;

/// Stands for the simulation: two travelling waves, and a flux that depends on them.
__global__ void advance(const double* time, double* x, double* flux) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= kCells) return;
  x[i] = sin(0.01 * i - *time);
  x[kCells + i] = cos(0.023 * i + *time);
  flux[i] = 3 * x[i] - 2 * x[kCells + i] + 5;
}

/// The sine and the cosine at each wave's length.
__global__ void fill_modes(double* modes) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= kCells) return;
  sincos(0.01 * i, &modes[i], &modes[kCells + i]);
  sincos(0.023 * i, &modes[2 * kCells + i], &modes[3 * kCells + i]);
}

__global__ void update(const double* slopes, double* model, double* time) {
  model[threadIdx.x] -= 0.4 * slopes[threadIdx.x];
  if (threadIdx.x == 0) *time += 0.1;
}

void require(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// In place of an application's own pool, such as RMM's or Umpire's.
linreg::Allocator stream_ordered_pool() {
  return {[](std::size_t bytes, void* stream) {
            void* block = nullptr;
            require(cudaMallocAsync(&block, bytes, static_cast<cudaStream_t>(stream)));
            return block;
          },
          [](void* block, std::size_t, void* stream) { cudaFreeAsync(block, static_cast<cudaStream_t>(stream)); }};
}

bool simulate(cudaStream_t stream) {
  const linreg::Device device = linreg::Device::cuda(0, stream, 0, stream_ordered_pool());
  thrust::device_vector<double> x(kFeatures * kCells), flux(kCells), closure(kCells);
  thrust::device_vector<double> model(kTerms), slopes(kTerms), loss(1), time(1);
  thrust::device_vector<linreg::QueuedStatus> status(1, linreg::QueuedStatus::ok);

  const auto features = linreg::col_major(x.data(), kCells, kFeatures);
  const linreg::ModelView weights{linreg::column(model.data(), kFeatures), linreg::column(model.data() + kFeatures, 1)};
  const linreg::GradientOutput gradient{.coefficients = linreg::column(slopes.data(), kFeatures),
                                        .intercepts = linreg::column(slopes.data() + kFeatures, 1),
                                        .loss = linreg::column(loss)};

  thrust::device_vector<double> modes(kModes * kCells), amplitudes(kModes);
  fill_modes<<<(kCells + 255) / 256, 256, 0, stream>>>(modes.data().get());
  const linreg::Factorization factor(linreg::col_major(modes.data(), kCells, kModes), {.device = device});

  const auto step = [&] {
    advance<<<(kCells + 255) / 256, 256, 0, stream>>>(time.data().get(), x.data().get(), flux.data().get());
    linreg::queued_gradient(features, linreg::column(flux), weights, gradient, status.data().get(), {.device = device});
    update<<<1, kTerms, 0, stream>>>(slopes.data().get(), model.data().get(), time.data().get());
    linreg::queued_predict(features, weights, linreg::column(closure), status.data().get(), device);
    factor.queued_solve(linreg::column(flux), {linreg::column(amplitudes)}, status.data().get());
    require(cudaGetLastError());
  };

  step();  // The first step allocates linreg's scratch, which a capture may not.
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  step();
  require(cudaStreamEndCapture(stream, &graph));
  require(cudaGraphInstantiate(&executable, graph, 0));
  require(cudaGraphDestroy(graph));
  const std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)> owner(executable, cudaGraphExecDestroy);

  for (int number = 1; number <= 200; ++number) {
    require(cudaGraphLaunch(executable, stream));
    if (number % 50 != 0) continue;
    require(cudaStreamSynchronize(stream));
    linreg::check(status[0]);  // It has kept the first failure of any step.
    std::printf("step %d: loss %.1e\n", number, double{loss[0]});
  }
  std::printf("w = %g, %g; b = %g\n", double{model[0]}, double{model[1]}, double{model[2]});
  const double first_wave = std::hypot(double{amplitudes[0]}, double{amplitudes[1]});
  std::printf("the first wave has the amplitude %g\n", first_wave);
  return std::abs(first_wave - 3) < 1e-10 && std::abs(model[0] - 3) < 1e-10 && std::abs(closure[7] - flux[7]) < 1e-10;
}

int main() try {
  std::printf("on %s\n", linreg::Device::cuda().description().c_str());
  cudaStream_t stream = nullptr;
  require(cudaStreamCreate(&stream));
  const bool is_right = simulate(stream);
  require(cudaStreamDestroy(stream));  // After the Device, which returns its memory on this stream.
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  const auto* const ours = dynamic_cast<const linreg::Error*>(&error);
  const bool no_gpu = ours != nullptr && ours->code() == linreg::ErrorCode::device_unavailable;
  std::printf("%s: %s\n", no_gpu ? "skipped" : "failed", error.what());
  return no_gpu ? 77 : 1;  // CTest reports 77 as a skip.
}

// Data that a kernel makes on the caller's stream is fitted where it lies.
#include <linreg/linreg.hpp>

#include <thrust/device_vector.h>

#include <cstdio>

__global__ void simulate(float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  x[i] = i % 101;
  x[n + i] = i % 7;
  y[i] = 3 * x[i] - 2 * x[n + i] + 5;
}

int main() try {
  const int n = 1'000'000;
  std::printf("on %s\n", linreg::Device::cuda().description().c_str());
  cudaStream_t stream = nullptr;
  if (cudaStreamCreate(&stream) != cudaSuccess) return 1;
  thrust::device_vector<float> x(2 * n), y(n);
  simulate<<<(n + 255) / 256, 256, 0, stream>>>(x.data().get(), y.data().get(), n);

  const linreg::Result result =
      linreg::fit(linreg::col_major(x.data(), n, 2), linreg::column(y), {.device = linreg::Device::cuda(0, stream)});
  cudaStreamDestroy(stream);
  std::printf("w = %g, %g\n", result.coefficients[0], result.coefficients[1]);
  return std::abs(result.coefficients[0] - 3) < 1e-10 && result.device == linreg::DeviceKind::cuda ? 0 : 1;
} catch (const linreg::Error& error) {
  const bool no_gpu = error.code() == linreg::ErrorCode::device_unavailable;
  std::printf("%s: %s\n", no_gpu ? "skipped" : "failed", error.what());
  return no_gpu ? 77 : 1;  // CTest reports 77 as a skip.
}

#include <cublas_v2.h>
#include <cusolverDn.h>

#include "cuda/runtime.hpp"
#include "machine.hpp"

namespace linreg::bench {
namespace {

constexpr int kBlocks = 1056;
constexpr int kThreads = 256;

__global__ void read_all(const double2* data, std::size_t count, double* out) {
  const std::size_t first = std::size_t{blockIdx.x} * kThreads + threadIdx.x;
  double sum = 0;
#pragma unroll 4
  for (std::size_t i = first; i < count; i += std::size_t{kBlocks} * kThreads) sum += data[i].x + data[i].y;
  out[first] = sum;
}

void check(cudaError_t status) { cuda::check(status, "running the benchmark"); }
void check(int status) {
  if (status != 0) fail(ErrorCode::device_failure, "cuBLAS or cuSOLVER failed with status ", status);
}

/// Device memory that only grows.
class Scratch {
 public:
  template <class T = double>
  T* reserve(std::size_t count) {
    if (count * sizeof(T) > bytes_) {
      void* fresh = nullptr;
      check(cudaMalloc(&fresh, count * sizeof(T)));
      data_.reset(fresh);
      bytes_ = count * sizeof(T);
    }
    return static_cast<T*>(data_.get());
  }

 private:
  cuda::Owner<void*, cudaFree> data_;
  std::size_t bytes_ = 0;
};

class Gpu final : public Machine {
 public:
  Gpu() {
    device = Device::cuda();  // It names the cause if there is no GPU.
    // The default stream cannot be captured. This one and the default one wait for each other.
    cudaStream_t stream = nullptr;
    check(cudaStreamCreate(&stream));
    stream_.reset(stream);
    device = Device::cuda(0, stream);
    memory = Memory::device;
    name = "cuda";
    blas = join("cuBLAS ", CUBLAS_VER_MAJOR, ".", CUBLAS_VER_MINOR);
    cublasHandle_t blas_handle = nullptr;
    check(cublasCreate(&blas_handle));
    blas_.reset(blas_handle);
    cusolverDnHandle_t solver_handle = nullptr;
    check(cusolverDnCreate(&solver_handle));
    solver_.reset(solver_handle);
    check(cublasSetStream(blas_handle, stream));
    check(cusolverDnSetStream(solver_handle, stream));
  }

  [[nodiscard]] std::size_t capacity() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total));
    return free;
  }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    void* start = nullptr;
    check(cudaMalloc(&start, bytes));
    return {start, cudaFree};
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    check(cudaStreamSynchronize(nullptr));
  }

  void queue_copy(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_.get()));
  }

  void wait() override { check(cudaStreamSynchronize(stream_.get())); }

  std::function<void()> capture(const std::function<void()>& calls) override {
    calls();
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeGlobal));
    calls();
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream_.get(), &graph));
    const cuda::Owner<cudaGraph_t, cudaGraphDestroy> captured(graph);
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph, 0));
    return [this, owner = std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy)] {
      check(cudaGraphLaunch(owner.get(), stream_.get()));
    };
  }

  void read(const void* data, std::size_t bytes) override {
    double* const out = scratch_.reserve(kBlocks * kThreads);
    read_all<<<kBlocks, kThreads>>>(static_cast<const double2*>(data), bytes / sizeof(double2), out);
    check(cudaGetLastError());
    check(cudaStreamSynchronize(nullptr));
  }

  void gram(ElementType type, bool by_syrk, bool by_row, int d, int n, const void* a, void* c, int ldc) override {
    const auto first = by_row ? CUBLAS_OP_N : CUBLAS_OP_T;
    const auto second = by_row ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int lda = by_row ? d : n;
    const auto call = [&]<class T>(T* out, auto syrk, auto gemm) {
      const T* const in = static_cast<const T*>(a);
      const T one = 1;
      const T zero = 0;
      check(by_syrk ? syrk(blas_.get(), kUpper, first, d, n, &one, in, lda, &zero, out, ldc)
                    : gemm(blas_.get(), first, second, d, d, n, &one, in, lda, in, lda, &zero, out, ldc));
    };
    if (type == ElementType::f32) return call(static_cast<float*>(c), cublasSsyrk, cublasSgemm);
    call(static_cast<double*>(c), cublasDsyrk, cublasDgemm);
  }

  void gemv(ElementType type, bool transposed, int rows, int cols, const void* a, const void* x, double beta,
            void* y) override {
    const auto call = [&]<class T>(T* out, auto routine) {
      const T one = 1;
      const T kept = static_cast<T>(beta);
      check(routine(blas_.get(), transposed ? CUBLAS_OP_T : CUBLAS_OP_N, rows, cols, &one, static_cast<const T*>(a),
                    rows, static_cast<const T*>(x), 1, &kept, out, 1));
    };
    if (type == ElementType::f32) return call(static_cast<float*>(y), cublasSgemv);
    call(static_cast<double*>(y), cublasDgemv);
  }

  void potrf(ElementType type, int order, void* a) override {
    const auto call = [&]<class T>(T* matrix, auto work_size, auto routine) {
      int work = 0;
      check(work_size(solver_.get(), kUpper, order, matrix, order, &work));
      check(routine(solver_.get(), kUpper, order, matrix, order, scratch_.reserve<T>(work + 1), work,
                    info_.reserve<int>(1)));
    };
    if (type == ElementType::f32) return call(static_cast<float*>(a), cusolverDnSpotrf_bufferSize, cusolverDnSpotrf);
    call(static_cast<double*>(a), cusolverDnDpotrf_bufferSize, cusolverDnDpotrf);
  }

  void potrs(ElementType type, int order, const void* factor, void* b) override {
    const auto call = [&]<class T>(T* out, auto routine) {
      check(routine(solver_.get(), kUpper, order, 1, static_cast<const T*>(factor), order, out, order,
                    info_.reserve<int>(1)));
    };
    if (type == ElementType::f32) return call(static_cast<float*>(b), cusolverDnSpotrs);
    call(static_cast<double*>(b), cusolverDnDpotrs);
  }

 private:
  static constexpr cublasFillMode_t kUpper = CUBLAS_FILL_MODE_UPPER;

  cuda::Owner<cudaStream_t, cudaStreamDestroy> stream_;
  cuda::Owner<cublasHandle_t, cublasDestroy> blas_;
  cuda::Owner<cusolverDnHandle_t, cusolverDnDestroy> solver_;
  Scratch scratch_, info_;
};

}  // namespace

std::unique_ptr<Machine> make_gpu() { return std::make_unique<Gpu>(); }

}  // namespace linreg::bench

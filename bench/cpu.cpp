#include <benchmark/benchmark.h>
#include <cblas.h>
#include <hwy/targets.h>
#include <omp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "machine.hpp"

// NOLINTBEGIN(readability-identifier-naming): Fortran's names.
extern "C" {
void spotrf_(const char*, const int*, float*, const int*, int*, std::size_t);
void dpotrf_(const char*, const int*, double*, const int*, int*, std::size_t);
void spotrs_(const char*, const int*, const int*, const float*, const int*, float*, const int*, int*, std::size_t);
void dpotrs_(const char*, const int*, const int*, const double*, const int*, double*, const int*, int*, std::size_t);
}
// NOLINTEND(readability-identifier-naming)

namespace linreg::bench {
namespace {

#ifdef __x86_64__
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
std::uint64_t
fold(const std::uint64_t* words, std::size_t count) {
  // Several streams at once keep more reads in flight than one does.
  const std::size_t part = count / 4;
  std::uint64_t all = 0;
  for (std::size_t i = 0; i < part; ++i) all ^= words[i] ^ words[part + i] ^ words[2 * part + i] ^ words[3 * part + i];
  return all;
}

class Cpu final : public Machine {
 public:
  Cpu() {
    device = Device::cpu();
    name = "cpu";
    blas = openblas_get_config();
  }

  [[nodiscard]] std::size_t capacity() const override { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

  /// On huge pages, as NumPy's large arrays are.
  std::shared_ptr<void> allocate(std::size_t bytes) override {
    void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    madvise(start, bytes, MADV_HUGEPAGE);
    return {start, [bytes](void* mapped) { munmap(mapped, bytes); }};
  }

  void copy(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }

  void read(const void* data, std::size_t bytes) override {
#pragma omp parallel
    {
      const std::size_t share = bytes / sizeof(std::uint64_t) / omp_get_num_threads();
      benchmark::DoNotOptimize(fold(static_cast<const std::uint64_t*>(data) + share * omp_get_thread_num(), share));
    }
  }

  void gram(ElementType type, bool by_syrk, bool by_row, int d, int n, const void* a, void* c, int ldc) override {
    const auto first = by_row ? CblasNoTrans : CblasTrans;
    const auto second = by_row ? CblasTrans : CblasNoTrans;
    const int lda = by_row ? d : n;
    const auto call = [&]<class T>(T* out, auto syrk, auto gemm) {
      const T* const in = static_cast<const T*>(a);
      if (by_syrk) return syrk(CblasColMajor, CblasUpper, first, d, n, 1, in, lda, 0, out, ldc);
      gemm(CblasColMajor, first, second, d, d, n, 1, in, lda, in, lda, 0, out, ldc);
    };
    if (type == ElementType::f32) return call(static_cast<float*>(c), cblas_ssyrk, cblas_sgemm);
    call(static_cast<double*>(c), cblas_dsyrk, cblas_dgemm);
  }

  void gemv(ElementType type, bool transposed, int rows, int cols, const void* a, const void* x, double beta,
            void* y) override {
    const auto call = [&]<class T>(T* out, auto routine) {
      routine(CblasColMajor, transposed ? CblasTrans : CblasNoTrans, rows, cols, 1, static_cast<const T*>(a), rows,
              static_cast<const T*>(x), 1, static_cast<T>(beta), out, 1);
    };
    if (type == ElementType::f32) return call(static_cast<float*>(y), cblas_sgemv);
    call(static_cast<double*>(y), cblas_dgemv);
  }

  void potrf(ElementType type, int order, void* a) override {
    int info = 0;
    if (type == ElementType::f32) return spotrf_("U", &order, static_cast<float*>(a), &order, &info, 1);
    dpotrf_("U", &order, static_cast<double*>(a), &order, &info, 1);
  }

  void potrs(ElementType type, int order, const void* factor, void* b) override {
    const auto call = [&]<class T>(T* out, auto routine) {
      const int one = 1;
      int info = 0;
      routine("U", &order, &one, static_cast<const T*>(factor), &order, out, &order, &info, 1);
    };
    if (type == ElementType::f32) return call(static_cast<float*>(b), spotrs_);
    call(static_cast<double*>(b), dpotrs_);
  }
};

}  // namespace

void choose_kernels([[maybe_unused]] char** arguments, [[maybe_unused]] bool only_avx2) {
#ifdef __x86_64__
  if (only_avx2) hwy::DisableTargets(HWY_AVX2 - 1);  // The better targets have the lower bits.
  const std::string_view chosen = openblas_get_corename();
  const bool uses_avx512 = chosen == "SkylakeX" || chosen == "Cooperlake" || chosen == "SapphireRapids";
  const bool uses_avx2 = chosen == "Haswell" || chosen == "Zen";
  const bool has_avx512 = !only_avx2 && __builtin_cpu_supports("avx512vl") != 0;
  if (has_avx512 ? uses_avx512 : uses_avx2 || __builtin_cpu_supports("avx2") == 0) return;
  const char* const best = has_avx512 ? "SkylakeX" : "Haswell";
  const char* const asked = std::getenv("OPENBLAS_CORETYPE");
  if (asked != nullptr && std::string_view(asked) == best) return;
  setenv("OPENBLAS_CORETYPE", best, 1);
  unsetenv("OPENBLAS_L2_SIZE");
  execv("/proc/self/exe", arguments);
#endif
}

std::unique_ptr<Machine> make_cpu() { return std::make_unique<Cpu>(); }

}  // namespace linreg::bench

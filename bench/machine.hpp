// The memory and the vendor's BLAS of the CPU or a GPU.
#pragma once

#include <linreg/linreg.hpp>

#include <functional>
#include <memory>

namespace linreg::bench {

/// Matrices are column-major and of one `type`, as in BLAS. Calls may return before they finish.
class Machine {
 public:
  virtual ~Machine() = default;

  Device device;
  Memory memory = Memory::host;
  std::string name, blas;

  [[nodiscard]] virtual std::size_t capacity() const = 0;
  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;
  /// To or from the host, or within this machine. It waits.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  /// The same within this machine, with no wait.
  virtual void queue_copy(void* to, const void* from, std::size_t bytes) { copy(to, from, bytes); }
  virtual void wait() {}
  /// A function that does what `calls` does: on a GPU, by launching a graph of them.
  virtual std::function<void()> capture(const std::function<void()>& calls) { return calls; }
  /// Reads the bytes as fast as it can, and waits.
  virtual void read(const void* data, std::size_t bytes) = 0;

  /// The upper triangle of C <- A^T A, or of A A^T if `by_row`, for an A with `d` columns or rows.
  virtual void gram(ElementType type, bool by_syrk, bool by_row, int d, int n, const void* a, void* c, int ldc) = 0;
  /// y <- A x + beta y, or A^T x + beta y.
  virtual void gemv(ElementType type, bool transposed, int rows, int cols, const void* a, const void* x, double beta,
                    void* y) = 0;
  /// Overwrites the upper triangle of A with its Cholesky factor.
  virtual void potrf(ElementType type, int order, void* a) = 0;
  /// Overwrites b with A^-1 b, given that factor.
  virtual void potrs(ElementType type, int order, const void* factor, void* b) = 0;
};

/// OpenBLAS picks its kernels as it loads, and old versions pick slow ones for new processors. If it did, this starts
/// the program again with the right choice, so that the peer is at its best. `only_avx2` holds both sides to that.
void choose_kernels(char** arguments, bool only_avx2);

std::unique_ptr<Machine> make_cpu();
/// Throws Error if there is no usable GPU.
std::unique_ptr<Machine> make_gpu();

}  // namespace linreg::bench

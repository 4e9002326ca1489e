// What a GPU's backend offers beyond any other, and how the library finds it.
#pragma once

#include <functional>

#include "backend/backend.hpp"

namespace linreg {

/// Whether a call waits for its stream before it returns.
enum class Pace { waiting, queued };

/// The residuals of a fit to each target on the same columns, like Combinations, but in a GPU's memory.
struct ResidentResiduals {
  MatrixRef scales;  ///< Of the m columns of Z.
  double weight_scale;
  MatrixRef columns;  ///< Of X, from 0.
  /// A column of DoubleDoubles for each target: the intercept, -1 for the target, and a coefficient for each column.
  MatrixRef terms;
  MatrixRef wanted;  ///< Where it is 0, the target costs no read of X, and its answer is zero.
};

class Gpu : public Backend {
 public:
  Gpu() : Backend(Memory::device) {}

  [[nodiscard]] virtual int index() const = 0;

  /// As `exact_gradient`, with nothing to upload.
  virtual DenseMatrix resident_gradient(const Rows& rows, const ResidentResiduals& residuals) = 0;

  /// How many of the `wanted` bytes `arena` can have.
  virtual Index available_bytes(Index wanted) = 0;
  /// Device memory for rows, which stays valid until this or `finish_and_trim` is called.
  virtual void* arena(Index bytes) = 0;
  /// How many doubles a buffer whose size is a free choice should hold at most.
  [[nodiscard]] virtual Index scratch_values() const = 0;
  /// Whether there is room for `find_runs` on so many labels.
  virtual bool can_sort(Index labels) = 0;
  /// Device memory that may outlive the backend.
  virtual std::shared_ptr<void> allocate_for_caller(Index bytes) = 0;
  /// Copies between views of one type and shape, of which one is on the host and one on the device.
  virtual void copy(const MatrixView& from, const OutputView& to, int threads) = 0;
  /// Has the next wait call `uploads` first. They go on a stream of their own, beside the kernels that are queued, and
  /// are complete when that wait returns.
  virtual void overlap_upload(std::function<void()> uploads) = 0;
  /// Throws Error for a waiting call on a stream that is being captured.
  virtual void begin_call(Pace pace) = 0;
  /// Ends a call. Unless that is queued, it lets the stream finish, and gives back the memory that is not worth keeping
  /// for the next.
  virtual void finish_and_trim() noexcept = 0;
};

/// What the CUDA module offers.
class CudaModule {
 public:
  /// Where memory can be read: a GPU's index (managed and pinned memory included), or -1; and whether on the host.
  struct Access {
    int gpu;
    bool host;
  };

  virtual ~CudaModule() = default;
  [[nodiscard]] virtual Access access(const void* pointer) const = 0;
  /// The calling thread's current GPU.
  [[nodiscard]] virtual int current() const = 0;
  /// An allocator with no functions stands for CUDA's own.
  [[nodiscard]] virtual std::unique_ptr<Gpu> open(int index, void* stream, Index memory_limit,
                                                  const Allocator& allocator) const = 0;
};

/// The module's one exported symbol. It returns null unless it was built from the same version as the library.
using CudaEntryPoint = const CudaModule*(const char* version);
inline constexpr const char* kCudaEntryPoint = "linreg_cuda_module";

}  // namespace linreg

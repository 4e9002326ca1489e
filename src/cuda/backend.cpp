// Sends each pass to a fused kernel if one takes it, and else through staged rows.
#include "cuda/backend.hpp"

#include "base/views.hpp"
#include "cuda/gram.hpp"
#include "cuda/staged.hpp"
#include "cuda/transfer.hpp"

namespace linreg::cuda {
namespace {

/// What must be freed while its GPU is current.
struct Resources {
  Resources(int index, cudaStream_t stream, Index memory_limit) : workspace(index, stream, memory_limit) {}

  Workspace workspace;
  Libraries libraries{workspace};
  Transfer transfer{workspace};
};

class Cuda final : public Gpu {
 public:
  Cuda(int index, cudaStream_t stream, Index memory_limit) : index_(index) {
    const Entered entered(index_);
    own_ = std::make_unique<Resources>(index, stream, memory_limit);
  }
  ~Cuda() override {
    const CurrentDevice current(index_);
    own_.reset();
  }
  Cuda(const Cuda&) = delete;
  Cuda& operator=(const Cuda&) = delete;

  [[nodiscard]] int index() const override { return index_; }

  [[nodiscard]] std::string description() const override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index_), "querying the GPU");
    return properties.name;
  }

  std::vector<double> gram(const Rows& rows, const GramRequest& request) override {
    const Entered entered(index_);
    const Frame& frame = request.frame;
    const double* const scale = workspace().upload(frame);
    const bool scaled = std::ranges::any_of(frame.scale, [](double each) { return each != 1; });
    GramInputs inputs{
        scaled ? scale : nullptr, scale + rows.columns(), frame.weight_scale, frame.checked, request.leading, {}};
    if (!request.whitener.empty()) {
      const double* const r = workspace().upload<double>(Use::coefficients, request.whitener);
      inputs.whitener = row_major(r, request.leading, request.leading, Memory::device);
    }
    const Index size = (request.leading + 1) * rows.columns();
    double* const answer = workspace().reserve(Use::answer, size);
    cuda::gram(workspace(), own_->libraries, rows, inputs, answer);
    return workspace().download(answer, size);
  }

  [[nodiscard]] double gram_error(Index columns) const override { return cuda::gram_error(own_->workspace, columns); }

  std::vector<double> gradient(const Rows& rows, std::span<const double> coefficients) override {
    const Entered entered(index_);
    const Index targets = std::ssize(coefficients) / rows.predictors();
    const double* const sums = queue_gradient(rows, workspace().upload(Use::coefficients, coefficients), targets);
    return workspace().download(sums, targets * (rows.predictors() + 2));
  }

  std::vector<DoubleDouble> exact_gradient(const Rows& rows, const Frame& frame,
                                           const Combinations& residuals) override {
    const Entered entered(index_);
    return cuda::exact_gradient(workspace(), rows, frame, residuals);
  }

  bool predict(const MatrixView& x, std::span<const double> coefficients, const OutputView& out) override {
    const Entered entered(index_);
    const double* const c = workspace().upload(Use::coefficients, coefficients);
    const Predictions predictions{out, workspace().zeros<int>(Use::flags, 1)};
    if (!fused_gradient(workspace(), {x, {}, {}}, c, out.cols, predictions)) {
      staged_predict(workspace(), own_->libraries, x, c, predictions);
    }
    return workspace().download(predictions.bad, 1)[0] == 0;
  }

  Projected project(const Rows& rows, const Projection& projection, const MatrixView& out,
                    std::span<const Index> cuts) override {
    const Entered entered(index_);
    return staged_project(workspace(), own_->libraries, rows, projection, out, cuts);
  }

  std::vector<Index> fit_groups(const Rows& rows, std::span<const Index> cuts, const SmallFit& fit,
                                const OutputView& records) override {
    const Entered entered(index_);
    // With no rows there are only empty groups, and the kernel reads nothing.
    return cuda::fit_groups(workspace(), rows.count() > 0 ? rows : Rows::of_shape(0, fit.d, fit.k), cuts, fit,
                            static_cast<double*>(records.writable()));
  }

  std::shared_ptr<void> allocate(Index bytes) override {
    const Entered entered(index_);
    const auto buffer = std::make_shared<DeviceBuffer>();
    return {buffer, buffer->reserve<char>(bytes)};
  }

  void scatter(std::span<const double> rows, std::span<const Index> chosen, const OutputView& to) override {
    const Entered entered(index_);
    cuda::scatter(workspace(), rows, chosen, to);
  }

  Rows gather(const Rows& rows, std::span<const Index> chosen) override {
    const Entered entered(index_);
    const Rows copy = compact_rows(rows, std::ssize(chosen), Memory::device,
                                   [&](Index bytes) { return workspace().reserve<char>(Use::gathered, bytes); });
    const Index* const places = workspace().upload(Use::terms, chosen);
    for (const auto view : kViews) {
      if ((rows.*view).cols > 0) convert(workspace(), rows.*view, copy.*view, nullptr, places);
    }
    return copy;
  }

  [[nodiscard]] Index scratch_values() const override { return own_->workspace.scratch_values(); }

  Scan scan(const Rows& rows) override {
    const Entered entered(index_);
    return cuda::scan(workspace(), rows);
  }

  WeightTotals weight_totals(const MatrixView& weights) override {
    const Entered entered(index_);
    return cuda::weight_totals(workspace(), weights);
  }

  void start_steps(std::span<const double> coefficients) override {
    const Entered entered(index_);
    held_ = {workspace().upload(Use::coefficients, coefficients), coefficients.size()};
  }

  void take_steps(const Rows& rows, const Batches& batches) override {
    const Entered entered(index_);
    for (const Index batch : batches.order) {
      const auto [range, step] = batches.at(batch, rows.count());
      const double* const sums = queue_gradient(rows.slice(range.first, range.count), held_.data(), rows.y.cols);
      apply_step(workspace(), step, sums, rows.predictors(), rows.y.cols, held_.data());
    }
  }

  std::vector<double> finish_steps() override {
    const Entered entered(index_);
    return workspace().download(held_.data(), std::ssize(held_));
  }

  bool cholesky(Index order, std::span<double> h, std::span<double> b) override {
    const Entered entered(index_);
    return own_->libraries.cholesky(order, h, b);
  }

  Index available_bytes(Index wanted) override {
    const Entered entered(index_);
    return workspace().available_bytes(wanted);
  }

  void* arena(Index bytes) override {
    const Entered entered(index_);
    return workspace().reserve<char>(Use::rows, bytes);
  }

  void finish_and_trim() noexcept override {
    const CurrentDevice current(index_);
    workspace().finish_and_trim();
  }

  void overlap_upload(std::function<void()> uploads) override { workspace().overlap_upload(std::move(uploads)); }

  void copy(const MatrixView& from, const OutputView& to, int threads) override {
    const Entered entered(index_);
    if (from.memory == Memory::host) return own_->transfer.upload(from, to, threads);
    own_->transfer.download(from, to, threads);
  }

  std::vector<double> sample(const MatrixView& view, std::span<const Index> rows) override {
    const Entered entered(index_);
    return cuda::sample(workspace(), view, rows);
  }

  void wait() override {
    const Entered entered(index_);
    workspace().wait();
  }

 private:
  struct Entered : CurrentDevice {
    explicit Entered(int index) : CurrentDevice(index) { check(status(), "selecting the GPU"); }
  };

  Workspace& workspace() { return own_->workspace; }

  const double* queue_gradient(const Rows& rows, const double* coefficients, Index targets) {
    if (const auto fused = fused_gradient(workspace(), rows, coefficients, targets)) {
      return add_partials(workspace(), *fused);
    }
    return staged_gradient(workspace(), own_->libraries, rows, coefficients, targets);
  }

  int index_;
  std::unique_ptr<Resources> own_;
  std::span<double> held_;  // On the device.
};

}  // namespace

std::unique_ptr<Gpu> make_backend(int index, cudaStream_t stream, Index memory_limit) {
  return std::make_unique<Cuda>(index, stream, memory_limit);
}

}  // namespace linreg::cuda

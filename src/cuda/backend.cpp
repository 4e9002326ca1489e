// Makes the GPU current for each of Backend's calls, and sends it to the kernels or the libraries.
#include "cuda/backend.hpp"

#include "backend/small_fit.hpp"
#include "backend/unified_kernel.hpp"
#include "cuda/algebra.hpp"
#include "cuda/cross_products.hpp"
#include "cuda/demean.hpp"
#include "cuda/gram.hpp"
#include "cuda/projection.hpp"
#include "cuda/ridge_path.hpp"
#include "cuda/series.hpp"
#include "cuda/sparse.hpp"
#include "cuda/transfer.hpp"

namespace linreg::cuda {
namespace {

/// What must be freed while its GPU is current.
struct Resources {
  Resources(int index, cudaStream_t stream, Index memory_limit, const Allocator& allocator, const Tuning& tuning)
      : workspace(index, stream, memory_limit, allocator, tuning) {}

  Workspace workspace;
  Libraries libraries{workspace};
  Transfer transfer{workspace};
};

class Cuda final : public Gpu {
 public:
  Cuda(int index, cudaStream_t stream, Index memory_limit, const Allocator& allocator, const Tuning& tuning)
      : index_(index) {
    const Entered entered(index_);
    own_ = std::make_unique<Resources>(index, stream, memory_limit, allocator, tuning);
    gram_rates_ = tuning.gram_rates.value_or(gram_rates_of_card(index));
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

  DenseMatrix allocate(Index rows, Index cols) override {
    const Entered entered(index_);
    std::shared_ptr<void> storage = workspace().allocate(bytes_of(rows * cols));
    const MatrixRef elements = column_major_ref(static_cast<double*>(storage.get()), rows, cols);
    return {elements, std::move(storage), this};
  }

  DenseMatrix upload(const MatrixRef& from) override {
    const Entered entered(index_);
    DenseMatrix to = allocate(from.rows, from.cols);
    const DenseMatrix staged = stage_on_host(from);
    for (Index j = 0; j < from.cols; ++j) {
      for (Index i = 0; i < from.rows; ++i) staged(i, j) = from(i, j);
    }
    workspace().queue_copy(to.data, staged.data, bytes_of(from.size()), cudaMemcpyHostToDevice);
    return to;
  }

  DenseMatrix download(const DenseMatrix& from) override {
    const Entered entered(index_);
    const DenseMatrix packed = from.is_packed() ? from : allocate(from.rows, from.cols);
    if (!from.is_packed()) run(unified::Gather{from, packed});
    DenseMatrix staged = stage_on_host(from);
    workspace().queue_copy(staged.data, packed.data, bytes_of(from.size()), cudaMemcpyDeviceToHost);
    return staged;
  }

  void wait() override {
    const Entered entered(index_);
    workspace().wait();
  }

  void gemm(double alpha, const MatrixRef& a, const MatrixRef& b, double beta, const MatrixRef& c) override {
    const Entered entered(index_);
    cuda::gemm(libraries(), alpha, a, b, beta, c);
  }

  void syrk(const MatrixRef& a, const MatrixRef& c) override {
    const Entered entered(index_);
    cuda::syrk(libraries(), a, c);
  }

  void trmv(const MatrixRef& u, Transpose transpose, const MatrixRef& x) override {
    const Entered entered(index_);
    cuda::trmv(libraries(), u, transpose, x);
  }

  void trsm(const MatrixRef& x, const MatrixRef& u) override {
    const Entered entered(index_);
    cuda::trsm(libraries(), CUBLAS_SIDE_RIGHT, u, x);
  }

  DenseMatrix trtri(const MatrixRef& u) override {
    const Entered entered(index_);
    DenseMatrix inverse = allocate(u.rows, u.cols);
    run(unified::Fill{inverse, 0, 1});
    cuda::trsm(libraries(), CUBLAS_SIDE_LEFT, u, inverse);
    return inverse;
  }

  MatrixRef potrf(const MatrixRef& h) override {
    const Entered entered(index_);
    return cuda::potrf(libraries(), h);
  }

  void potrs(const MatrixRef& u, const MatrixRef& b) override {
    const Entered entered(index_);
    cuda::potrs(libraries(), u, b);
  }

  DenseMatrix geqrf(const MatrixRef& a) override {
    const Entered entered(index_);
    DenseMatrix r = allocate(a.cols, a.cols);
    cuda::geqrf(libraries(), a, r);
    return r;
  }

  void syevd(const MatrixRef& a, const MatrixRef& values) override {
    const Entered entered(index_);
    cuda::syevd(libraries(), a, values);
  }

  void gesvj(const MatrixRef& a, const MatrixRef& v) override {
    const Entered entered(index_);
    cuda::gesvj(libraries(), a, v);
  }

  void run(const UnifiedKernel& kernel) override {
    const Entered entered(index_);
    cuda::run(workspace(), kernel);
  }

  DenseMatrix gram(const Rows& rows, const GramRequest& request) override {
    const Entered entered(index_);
    const Frame& frame = request.frame;
    const bool is_scaled = std::ranges::any_of(frame.scale, [](double scale) { return scale != 1; });
    const double* const scale = is_scaled ? workspace().upload<double>(Use::frame, frame.scale) : nullptr;
    const double* const shift =
        request.shift.empty() ? workspace().upload<double>(Use::coefficients, frame.shift) : request.shift.data;
    DenseMatrix answer = allocate(rows.columns(), request.leading + 1);
    cuda::gram(workspace(), libraries(), rows,
               {scale, shift, frame.weight_scale, frame.checked, request.leading, request.whitener, request.precision},
               answer.data);
    return answer;
  }

  [[nodiscard]] double gram_error(Index columns) const override { return cuda::gram_error(own_->workspace, columns); }

  [[nodiscard]] GramRates gram_rates() const override { return gram_rates_; }

  DenseMatrix cross_products(const Rows& rows, const CrossRequest& request) override {
    const Entered entered(index_);
    DenseMatrix answer = allocate(rows.predictors() + 2, rows.y.cols);
    cuda::cross_products(libraries(), rows, request, answer);
    return answer;
  }

  DenseMatrix gradient(const Rows& rows, const MatrixRef& coefficients) override {
    const Entered entered(index_);
    // The second half takes the rounding errors of the totals.
    const DenseMatrix room = allocate(rows.predictors() + 2, 2 * coefficients.cols);
    const double* const sums = queue_gradient(rows, coefficients, room.data);
    if (sums != room.data) workspace().queue_copy(room.data, sums, bytes_of(room.size() / 2), cudaMemcpyDeviceToDevice);
    return room.share(room.columns(0, coefficients.cols));
  }

  DenseMatrix exact_gradient(const Rows& rows, const Frame& frame, const Combinations& residuals) override {
    const Entered entered(index_);
    return keep(cuda::exact_gradient(workspace(), rows, frame, residuals), std::ssize(residuals.columns), 2);
  }

  DenseMatrix resident_gradient(const Rows& rows, const ResidentResiduals& residuals) override {
    const Entered entered(index_);
    return keep(cuda::exact_gradient(workspace(), rows, residuals), residuals.terms.size() / 2, 2);
  }

  std::vector<WorstRow> worst_rows(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                   std::span<const double> allowances) override {
    const Entered entered(index_);
    return cuda::worst_rows(workspace(), rows, frame, residuals, allowances);
  }

  void take_steps(const Rows& rows, const Batches& batches, const MatrixRef& coefficients) override {
    const Entered entered(index_);
    if (batches.order.size() > 1 && fused_steps(workspace(), rows, batches, coefficients)) return;
    for (const Index batch : batches.order) {
      const auto [range, step] = batches.at(batch, rows.count());
      const double* const sums = queue_gradient(rows.slice(range.first, range.count), coefficients);
      apply_step(workspace(), step, sums, coefficients.rows, coefficients.cols, coefficients.data);
    }
  }

  bool predict(const MatrixView& x, const MatrixRef& coefficients, const OutputView& out) override {
    const Entered entered(index_);
    int* const bad = workspace().zeros<int>(Use::flags, 1);
    queue_predictions(x, coefficients, {out, bad});
    return workspace().download(bad, 1)[0] == 0;
  }

  void queue_predict(const MatrixView& x, const MatrixRef& coefficients, const OutputView& out,
                     CallFlags* flags) override {
    const Entered entered(index_);
    static_assert(static_cast<int>(QueuedStatus::overflow) == 1, "The kernels set their flag to 1.");
    queue_predictions(x, coefficients, {out, &flags->failure});
  }

  void conclude(const Conclusion& conclusion) override {
    const Entered entered(index_);
    cuda::conclude(workspace(), conclusion);
  }

  bool write_rows(const Rows& rows, const Projection& projection, const RowOutput& output,
                  const OutputView& out) override {
    const Entered entered(index_);
    return cuda::write_rows(libraries(), rows, projection, output, out);
  }

  DenseMatrix robust_meat(const Rows& rows, const Projection& projection, int leverage_power) override {
    const Entered entered(index_);
    DenseMatrix squares = allocate(projection.width(), projection.targets * projection.width());
    cuda::robust_meat(libraries(), rows, projection, leverage_power, squares);
    return squares;
  }

  DenseMatrix run_scores(const Rows& rows, const Projection& projection, std::span<const Index> cuts) override {
    const Entered entered(index_);
    DenseMatrix sums = allocate(projection.targets * projection.width() + 1, std::ssize(cuts) - 1);
    run(unified::Fill{sums, 0, 0});
    cuda::run_scores(libraries(), rows, projection, cuts, sums);
    return sums;
  }

  DenseMatrix row_scores(const Rows& rows, const Projection& projection) override {
    const Entered entered(index_);
    DenseMatrix scores = allocate(rows.count(), projection.targets * (projection.width() + 1));
    cuda::row_scores(libraries(), rows, projection, scores);
    return scores;
  }

  DenseMatrix moving_sums(const MatrixRef& values, Index span) override {
    const Entered entered(index_);
    DenseMatrix sums = allocate(values.rows - span + 1, values.cols);
    cuda::moving_sums(workspace(), values, sums);
    return sums;
  }

  LeftOutErrors leave_one_out(const Rows& rows, const Projection& projection) override {
    const Entered entered(index_);
    return cuda::leave_one_out(libraries(), rows, projection);
  }

  PathErrors score_path(const Rows& rows, const RidgePath& path) override {
    const Entered entered(index_);
    return cuda::score_path(libraries(), rows, path);
  }

  std::vector<Index> fit_groups(const Rows& rows, const Labels& cuts, const SmallFit& fit,
                                const OutputView& records) override {
    const Entered entered(index_);
    // With no rows there are only empty groups, and the kernel reads nothing.
    return cuda::fit_groups(workspace(), rows.count() > 0 ? rows : Rows::of_shape(0, fit.d, fit.k), cuts, fit,
                            static_cast<double*>(records.writable()));
  }

  DenseMatrix fit_windows(const Rows& rows, const WindowRequest& request) override {
    const Entered entered(index_);
    DenseMatrix records = allocate(request.fit.record_size(), request.windows());
    cuda::fit_windows(workspace(), rows, request, records);
    return records;
  }

  void demean(const Rows& rows, const Demeaning& demeaning, const MatrixRef& out) override {
    const Entered entered(index_);
    cuda::demean(workspace(), rows, demeaning, out);
  }

  DenseMatrix level_sums(const Rows& rows, const Demeaning& demeaning, const LevelSumsRequest& request) override {
    const Entered entered(index_);
    DenseMatrix sums = allocate(request.height(rows), request.width());
    run(unified::Fill{sums, 0, 0});
    cuda::add_level_sums(workspace(), rows, demeaning, request, sums);
    return sums;
  }

  Scan scan(const Rows& rows) override {
    const Entered entered(index_);
    return cuda::scan(workspace(), rows);
  }

  WeightTotals weight_totals(const MatrixView& weights) override {
    const Entered entered(index_);
    return cuda::weight_totals(workspace(), weights);
  }

  std::shared_ptr<SparseMatrix> open_sparse(const MatrixView& x) override {
    const Entered entered(index_);
    return cuda::open_sparse(*this, workspace(), x);
  }

  void sample(const MatrixView& view, std::span<const Index> chosen, const MatrixRef& to) override {
    const Entered entered(index_);
    convert(workspace(), view, to.view(Memory::device), nullptr, workspace().upload(Use::starts, chosen));
  }

  RowsCopy gather(const Rows& rows, const Labels& chosen) override {
    const Entered entered(index_);
    std::shared_ptr<void> storage;
    const Rows copy = compact_rows(rows, chosen.count, Memory::device,
                                   [&](Index bytes) { return (storage = workspace().allocate(bytes)).get(); });
    const Index* const places = workspace().on_device(Use::terms, chosen);
    for (const auto view : kViews) {
      if ((rows.*view).cols > 0) convert(workspace(), rows.*view, copy.*view, nullptr, places);
    }
    return {copy, std::move(storage)};
  }

  Runs find_runs(const Labels& labels) override {
    const Entered entered(index_);
    return cuda::find_runs(workspace(), labels);
  }

  bool can_sort(Index labels) override {
    // Five arrays of our own and two of CUB's, of which two stay; and room to spare for the work that follows.
    constexpr Index kBytesForLabel = 10 * sizeof(Index);
    const Entered entered(index_);
    return kBytesForLabel * labels <= workspace().usable_bytes();
  }

  std::shared_ptr<void> allocate_for_caller(Index bytes) override {
    const Entered entered(index_);
    std::shared_ptr<void> block = workspace().allocate_for_caller(bytes);
    void* const data = block.get();
    // The last owner may be on any thread.
    return {data, [block = std::move(block), index = index_](void* /*data*/) mutable {
              const CurrentDevice current(index);
              block.reset();
            }};
  }

  [[nodiscard]] Index scratch_values() const override { return own_->workspace.scratch_values(); }

  Index available_bytes(Index wanted) override {
    const Entered entered(index_);
    return workspace().available_bytes(wanted);
  }

  void* arena(Index bytes) override {
    const Entered entered(index_);
    return workspace().reserve<char>(Use::rows, bytes);
  }

  void begin_call(Pace pace) override {
    const Entered entered(index_);
    workspace().begin_call(pace);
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

 private:
  struct Entered : CurrentDevice {
    explicit Entered(int index) : CurrentDevice(index) { check(status(), "selecting the GPU"); }
  };

  Workspace& workspace() { return own_->workspace; }
  Libraries& libraries() { return own_->libraries; }
  static Index bytes_of(Index doubles) { return doubles * Index{sizeof(double)}; }

  /// A packed matrix of the same shape, for a copy to or from the device.
  DenseMatrix stage_on_host(const MatrixRef& like) {
    std::shared_ptr<void> storage = workspace().staging(bytes_of(like.size()));
    const MatrixRef elements = column_major_ref(static_cast<double*>(storage.get()), like.rows, like.cols);
    return {elements, std::move(storage), nullptr};
  }

  /// Copies a result out of scratch memory.
  DenseMatrix keep(const double* scratch, Index rows, Index cols) {
    DenseMatrix kept = allocate(rows, cols);
    workspace().queue_copy(kept.data, scratch, bytes_of(kept.size()), cudaMemcpyDeviceToDevice);
    return kept;
  }

  /// By a fused kernel if one takes it, and else through staged rows. Only the first heeds `totals`.
  const double* queue_gradient(const Rows& rows, const MatrixRef& coefficients, double* totals = nullptr) {
    if (const auto fused = fused_gradient(workspace(), rows, coefficients.data, coefficients.cols)) {
      return add_partials(workspace(), *fused, true, totals);
    }
    return staged_gradient(workspace(), libraries(), rows, coefficients.data, coefficients.cols);
  }

  void queue_predictions(const MatrixView& x, const MatrixRef& coefficients, const Predictions& predictions) {
    if (!fused_gradient(workspace(), {x, {}, {}}, coefficients.data, coefficients.cols, predictions)) {
      staged_predict(workspace(), libraries(), x, coefficients.data, predictions);
    }
  }

  int index_;
  GramRates gram_rates_;
  std::unique_ptr<Resources> own_;
};

}  // namespace

std::unique_ptr<Gpu> make_backend(int index, cudaStream_t stream, Index memory_limit, const Allocator& allocator,
                                  const Tuning& tuning) {
  return std::make_unique<Cuda>(index, stream, memory_limit, allocator, tuning);
}

}  // namespace linreg::cuda

#include "data/row_passes.hpp"

#include <algorithm>
#include <numeric>

namespace linreg {
namespace {

/// What the ranks tell each other before the first pass.
struct TeamShape {
  std::vector<Index> rows;  // On each rank.
  Index features = 0;
  Index targets = 0;
  double gram_error = 1;
  Bytes settings;
  bool labelled = false;
  bool weighted = false;
  bool has_tried_gpu = false;
  bool sparse = false;

  auto tie() {
    return std::tie(rows, features, targets, gram_error, settings, labelled, weighted, has_tried_gpu, sparse);
  }

  void merge(const TeamShape& other) {
    if (other.settings != settings)
      fail(ErrorCode::invalid_argument, "the ranks were given different options or models");
    if (targets > 0 && other.targets > 0 && (features != other.features || targets != other.targets)) {
      fail(ErrorCode::invalid_argument, "one rank has ", features, " columns and ", targets,
           " targets, but another has ", other.features, " and ", other.targets);
    }
    if (targets > 0 && other.targets > 0 && labelled != other.labelled)
      fail(ErrorCode::invalid_argument, "only some ranks have labels");
    labelled = labelled || other.labelled;
    weighted = weighted || other.weighted;
    has_tried_gpu = has_tried_gpu || other.has_tried_gpu;
    sparse = sparse || other.sparse;
    rows.insert(rows.end(), other.rows.begin(), other.rows.end());
    features = std::max(features, other.features);
    targets = std::max(targets, other.targets);
    gram_error = std::max(gram_error, other.gram_error);
  }
};

constexpr std::array<Responder, 9> kCommonPasses{
    respond<&LocalPasses::sample>,         respond<&LocalPasses::gram>,          respond<&LocalPasses::gradient>,
    respond<&LocalPasses::exact_gradient>, respond<&LocalPasses::scan>,          respond<&LocalPasses::weight_totals>,
    respond<&LocalPasses::robust_meat>,    respond<&LocalPasses::leave_one_out>, respond<&LocalPasses::worst_rows>};

/// In place of a request's number, this says that the result follows.
constexpr Index kFinished = -1;

}  // namespace

RowPasses::RowPasses(Team& team, std::optional<LocalPasses>& local, const std::function<Bytes()>& open,
                     std::span<const Responder> model_passes)
    : tree_(team), responders_(kCommonPasses.begin(), kCommonPasses.end()) {
  responders_.insert(responders_.end(), model_passes.begin(), model_passes.end());
  const auto describe_own = [&] {
    const Bytes settings = open();
    const Rows& mine = local->rows();
    return TeamShape{{mine.count()},    mine.x.cols,
                     mine.y.cols,       local->gram_error(),
                     settings,          local->labels().count > 0,
                     mine.weighted(),   local->lease().has_tried_gpu(),
                     mine.x.is_sparse()};
  };
  const TeamShape all = tree_->all_reduce(describe_own, std::mem_fn(&TeamShape::merge));
  const Index n = std::reduce(all.rows.begin(), all.rows.end());
  if (n == 0) fail(ErrorCode::invalid_argument, "X has no rows on any rank");
  local_ = &*local;
  local_->set_first_row(std::reduce(all.rows.begin(), all.rows.begin() + tree_->rank()));
  shape_ = Rows::of_shape(n, all.features, all.targets);
  if (all.weighted) shape_.weights = Rows::of_shape(n, 1, 0).x;
  if (all.sparse) shape_.x.sparse.format = Format::csr;
  labelled_ = all.labelled;
  has_tried_gpu_ = all.has_tried_gpu;
  gram_error_ = all.gram_error;
}

Index RowPasses::number_of(Responder responder) const {
  const auto found = std::ranges::find(responders_, responder);
  if (found == responders_.end())
    fail(ErrorCode::team_failure, "the ranks were not told of a pass that the call needs");
  return found - responders_.begin();
}

Bytes RowPasses::lead_or_serve(const std::function<Bytes()>& body) {
  for (;;) {
    const Bytes message =
        tree_->broadcast(tree_->rank() == 0 ? to_bytes(kFinished, Outcome<Bytes>::of("", std::cref(body))) : Bytes());
    Reader request(message);
    const auto number = request.take<Index>();
    if (number == kFinished) return request.take<Outcome<Bytes>>().get();
    responders_.at(number)(*local_, *tree_, request);
  }
}

DenseMatrix RowPasses::typical_row() {
  DenseMatrix medians = backend().allocate(shape_.columns(), 1);
  // Expanded rows of a very wide sparse X would dwarf its entries. Nearly all of its medians are zero in any few.
  constexpr Index kMostSampledValues = Index{1} << 19;
  constexpr Index kFewestRows = 3;
  Index count = unified::kMedianRows;
  if (shape_.x.is_sparse()) count = std::clamp(kMostSampledValues / shape_.columns() | 1, kFewestRows, count);
  backend().run(unified::Medians{sample(spread_rows(shape_.count(), count), backend()), medians});
  return medians;
}

DenseMatrix RowPasses::sample(std::span<const Index> chosen, Backend& into) {
  // Other ranks may have no GPU, and their rows travel through the host anyway.
  return tree_ ? into.hold(ask<&LocalPasses::sample>(chosen, Memory::host)) : local_->sample(chosen, into.memory());
}

std::vector<ColumnDigits> RowPasses::digits(Index sampled_rows) {
  const DenseMatrix rows = sample(spread_rows(shape_.count(), sampled_rows), backend());
  const DenseMatrix found = backend().allocate(shape_.columns() - 1, 5);
  backend().run(unified::Digits{rows, static_cast<double>(shape_.count()) / static_cast<double>(rows.rows), found});
  const DenseMatrix on_host = fetch(found);
  std::vector<ColumnDigits> columns(found.rows);
  for (Index j = 0; j < found.rows; ++j)
    columns[j] = {on_host(j, 0), on_host(j, 1), on_host(j, 2), on_host(j, 3), on_host(j, 4)};
  return columns;
}

std::vector<WorstRow> RowPasses::worst_rows(const Frame& frame, const Combinations& residuals,
                                            std::span<const double> allowances) {
  ++count_;
  return ask<&LocalPasses::worst_rows>(frame, residuals, allowances);
}

WeightTotals RowPasses::weight_totals() { return ask<&LocalPasses::weight_totals>(); }

DenseMatrix RowPasses::gram(const GramRequest& request) {
  ++count_;
  return ask<&LocalPasses::gram>(request);
}

DoubleDoubles RowPasses::exact_gradient(const Frame& frame, const Combinations& residuals) {
  ++count_;
  return ask<&LocalPasses::exact_gradient>(frame, residuals);
}

std::vector<double> RowPasses::scan() {
  ++count_;
  std::vector<double> largest = ask<&LocalPasses::scan>().largest;
  if (largest[0] == 0) throw NoWeight();
  return largest;
}

std::vector<double> RowPasses::gradient(std::span<const double> coefficients, bool subtract_y) {
  ++count_;
  return ask<&LocalPasses::gradient>(coefficients, subtract_y, Range{0, shape_.count()});
}

DenseMatrix RowPasses::robust_meat(const Projection& projection, int leverage_power) {
  ++count_;
  return ask<&LocalPasses::robust_meat>(projection, leverage_power);
}

LeftOutErrors RowPasses::leave_one_out(const Projection& projection) {
  ++count_;
  return ask<&LocalPasses::leave_one_out>(projection);
}

Matrix RowPasses::epoch(const Matrix& coefficients, const Batches& batches) {
  ++count_;
  if (!tree_ && !shape_.x.is_sparse()) return local_->epoch(coefficients, batches);
  std::vector<double> held = to_vector(coefficients);
  for (const Index batch : batches.order) {
    const auto [range, step] = batches.at(batch, shape_.count());
    step.apply_all(held, ask<&LocalPasses::gradient>(held, true, range), shape_.predictors());
  }
  return Matrix::Map(held.data(), coefficients.rows(), coefficients.cols());
}

}  // namespace linreg

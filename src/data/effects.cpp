#include "data/effects.hpp"

#include "base/errors.hpp"

namespace linreg {
namespace {

/// On the host, so many predictions stay in cache until their effects are added.
constexpr Index kChunkValues = Index{1} << 18;

void check_effects(const Effects& effects, std::size_t category, Index targets) {
  const auto refuse = [&](const char* fault) {
    fail(ErrorCode::invalid_argument, "the effects of category ", category, " (counting from 0) ", fault);
  };
  if (effects.values.size() != effects.levels.size() * targets) refuse("must have a value for each level and target");
  if (std::ranges::adjacent_find(effects.levels, std::greater_equal()) != effects.levels.end())
    refuse("must have their levels in ascending order, each once");
  if (!std::ranges::all_of(effects.values, [](double value) { return std::isfinite(value); })) refuse("are not finite");
}

/// Minus the effects of a category's levels, with a column for each, so that demeaning adds them.
Matrix negated_effects(const Category& category, const Effects& effects, std::size_t number, const OutputView& out) {
  check_effects(effects, number, out.cols);
  const auto values = Matrix::Map(effects.values.data(), std::ssize(effects.levels), out.cols);
  Matrix negated(out.cols, category.levels());
  auto known = effects.levels.begin();
  for (Index level = 0; level < category.levels(); ++level) {
    const Index label = category.labels[level];
    known = std::lower_bound(known, effects.levels.end(), label);
    if (known == effects.levels.end() || *known != label) {
      const LevelCode* const codes = category.codes.get();
      fail(ErrorCode::invalid_data, "row ", std::find(codes, codes + out.rows, level) - codes, " has the label ", label,
           " in category ", number, " (counting from 0), a level that the model has not seen");
    }
    negated.col(level) = -values.row(known - effects.levels.begin());
  }
  return negated;
}

}  // namespace

bool predict_with_effects(LocalPasses& passes, const Matrix& coefficients, std::span<const Category> categories,
                          std::span<const Effects> effects, const OutputView& out) {
  Backend& backend = passes.backend();
  const Index k = out.cols;
  const DenseMatrix columns = upload(backend, Vector::Ones(k) * Eigen::RowVector3d(1, 0, 1));
  Demeaning adding{columns};
  std::vector<std::shared_ptr<void>> storage;
  for (std::size_t c = 0; c < categories.size(); ++c) {
    const DenseMatrix table = upload(backend, negated_effects(categories[c], effects[c], c, out));
    storage.push_back(table.storage());
    adding.means.push_back({categories[c].grouping(out.rows, passes.lease(), storage).codes, table.data});
  }
  const DenseMatrix model = lend(backend, coefficients);
  const DenseMatrix unchanged = upload(backend, Eigen::Vector2d(0, 1));  // A model that writes its one column.
  const Index values = backend.memory() == Memory::host ? kChunkValues : passes.lease().gpu().scratch_values() / 2;
  const Index height = std::clamp(values / k, Index{1}, out.rows);
  const DenseMatrix plain = backend.allocate(height, k);
  const DenseMatrix whole = backend.allocate(k, height);
  Index done = 0;
  return passes.write_blocks(out, [&](const Rows& rows, const OutputView& to) {
    bool finite = true;
    for (Index first = 0; first < rows.count(); first += height) {
      const Index count = std::min(height, rows.count() - first);
      const OutputView fitted = plain.block(0, 0, count, k).view(backend.memory());
      finite = backend.predict(rows.slice(first, count).x, model, fitted) && finite;
      backend.demean({fitted, {}, {}}, adding.from_row(done + first), whole.columns(0, count));
      for (Index t = 0; t < k; ++t) {
        const OutputView sums = whole.block(t, 0, 1, count).transposed().view(backend.memory());
        finite = backend.predict(sums, unchanged, to.slice_rows(first, count).slice_cols(t, 1)) && finite;
      }
    }
    done += rows.count();
    return finite;
  });
}

}  // namespace linreg

#include "data/selectors.hpp"

#include "backend/unified_kernel.hpp"
#include "base/parallel.hpp"

namespace linreg {

RowsCopy fold_mask(const Rows& rows, const Lease& lease) {
  const Mask& mask = rows.mask;
  if (mask.count == 0) return {rows};
  Backend& owner = lease.owner_of(mask.memory);
  // The GPU's fastest kernels need weights of X's type.
  const ElementType wanted = rows.weighted() ? rows.weights.type : rows.x.type;
  const ElementType type = is_small_type(wanted) ? ElementType::f32 : wanted;
  const DenseMatrix room = owner.allocate(divide_up(mask.count * size_of(type), sizeof(double)), 1);
  const OutputView folded(room.data, type, mask.memory, mask.count, 1, 1, mask.count);
  Rows shape{folded, {}, rows.weights};
  DenseMatrix room_for_weights = room;
  if (rows.weighted() && rows.weights.memory != mask.memory) {
    if (type != wanted) room_for_weights = owner.allocate(room.rows, 1);  // They cannot be widened in place.
    const OutputView brought = compact_like(rows.weights, room_for_weights.data, mask.memory);
    lease.gpu().copy(rows.weights, brought, lease.threads());
    shape.weights = static_cast<const MatrixView&>(brought);
  }
  const int parts = mask.memory == Memory::host ? useful_threads(shape, 1, lease.threads()) : 1;
  map_shares(shape, parts, [&](const Rows& share, Index first) {
    Mask part = mask;
    part.data = static_cast<const char*>(mask.data) + first * mask.stride * mask.element_size;
    part.count = share.count();
    owner.run(unified::FoldMask{part, share.weights, share.x});
    return 0;
  });
  return {{rows.x, rows.y, folded, true}, room.storage()};
}

IndexArray widen(const Labels& labels, const Lease& lease) {
  if (labels.data32 == nullptr || labels.count == 0) return {labels};
  Backend& owner = lease.owner_of(labels.memory);
  const DenseMatrix room = owner.allocate(labels.count, 1);
  auto* const wide = reinterpret_cast<Index*>(room.data);
  owner.run(unified::WidenLabels{labels, wide});
  return {{wide, labels.count, labels.memory}, room.storage()};
}

}  // namespace linreg

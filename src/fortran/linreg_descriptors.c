/* Reads the C descriptors of Fortran arrays (Fortran 2018, section 18.5), for the module linreg_arrays.
 *
 * Only C can ask an assumed-type argument for its type and strides. The alternative in Fortran, class(*), is no use:
 * gfortran 12 passes it `cells%b` as the address of `cells`, so the component cannot be found.
 * ISO_Fortran_binding.h must be that of the compiler that builds the modules. */
#include <ISO_Fortran_binding.h>
#include <linreg/linreg.h>
#include <stdbool.h>
#include <string.h>

/* The library reports a view of this type as an error, on every rank of a team. */
static const linreg_view kUnknown = {NULL, -1, LINREG_HOST, 0, 1, 0, 0};

/* The layout of linreg_labels, with a stride in its padding. */
typedef struct {
  const int64_t* data;
  int64_t count;
  int32_t memory, stride;
} StridedLabels;
_Static_assert(sizeof(StridedLabels) == sizeof(linreg_labels), "the stride must fit in the padding");

/* gfortran gives an empty section such as x(5:1) a negative extent. */
static int64_t extent_of(CFI_dim_t dimension) { return dimension.extent > 0 ? dimension.extent : 0; }

/* A view of a real array of one or two dimensions, or the view that a scalar linreg_array holds. */
linreg_view linreg_fortran_view(const CFI_cdesc_t* array) {
  if (array->version != CFI_VERSION) return kUnknown;
  if (array->rank == 0 && array->type == CFI_type_struct && array->elem_len == sizeof(linreg_view)) {
    return *(const linreg_view*)array->base_addr;
  }
  if (array->rank < 1 || array->rank > 2) return kUnknown;
  if (array->type != CFI_type_float && array->type != CFI_type_double) return kUnknown;
  const CFI_index_t size = (CFI_index_t)array->elem_len;
  const CFI_dim_t down = array->dim[0];
  const CFI_dim_t across = array->rank == 2 ? array->dim[1] : (CFI_dim_t){.extent = 1};
  if (down.sm % size != 0 || across.sm % size != 0) return kUnknown;
  const int32_t type = array->type == CFI_type_float ? LINREG_F32 : LINREG_F64;
  return (linreg_view){array->base_addr,  type,           LINREG_HOST,     extent_of(down),
                       extent_of(across), down.sm / size, across.sm / size};
}

/* The standard has a type code for logical(c_bool) alone. gfortran adds a family of them, one for each kind. */
static bool is_logical(const CFI_cdesc_t* array) {
#ifdef CFI_type_Logical
  return (array->type & CFI_type_mask) == CFI_type_Logical;
#else
  return array->type == CFI_type_Bool;
#endif
}

static bool read_number(const CFI_cdesc_t* array, const void* element, double* number) {
  switch (array->type) {
    case CFI_type_float:
      *number = *(const float*)element;
      return true;
    case CFI_type_double:
      *number = *(const double*)element;
      return true;
    case CFI_type_int8_t:
      *number = *(const int8_t*)element;
      return true;
    case CFI_type_int16_t:
      *number = *(const int16_t*)element;
      return true;
    case CFI_type_int32_t:
      *number = *(const int32_t*)element;
      return true;
    case CFI_type_int64_t:
      *number = (double)*(const int64_t*)element;
      return true;
    default:
      return false;
  }
}

/* Writes `count` elements to `out` in array element order. It returns false unless they are real, integer or logical.
 */
bool linreg_fortran_flatten(const CFI_cdesc_t* array, int64_t count, double* out) {
  static const char kFalse[sizeof(int64_t)] = {0};
  if (array->version != CFI_VERSION) return false;
  const bool logical = is_logical(array);
  CFI_index_t place[CFI_MAX_RANK] = {0};
  for (int64_t i = 0; i < count; ++i) {
    const char* element = array->base_addr;
    for (int d = 0; d < array->rank; ++d) element += place[d] * array->dim[d].sm;
    if (logical) {
      out[i] = memcmp(element, kFalse, array->elem_len) != 0;
    } else if (!read_number(array, element, &out[i])) {
      return false;
    }
    for (int d = 0; d < array->rank && ++place[d] == array->dim[d].extent; ++d) place[d] = 0;
  }
  return true;
}

/* A count of -1, which every call refuses, stands for a pointer that is null or a stride that does not fit. */
StridedLabels linreg_fortran_labels(const CFI_cdesc_t* values) {
  const StridedLabels unusable = {NULL, -1, LINREG_HOST, 1};
  if (values->base_addr == NULL) return unusable;
  const CFI_dim_t along = values->dim[0];
  const int32_t stride = (int32_t)(along.sm / (CFI_index_t)sizeof(int64_t));
  if (stride * (CFI_index_t)sizeof(int64_t) != along.sm) return unusable;
  return (StridedLabels){values->base_addr, extent_of(along), LINREG_HOST, stride};
}

void linreg_fortran_gather(const StridedLabels* labels, int64_t* out) {
  for (int64_t i = 0; i < labels->count; ++i) out[i] = labels->data[i * labels->stride];
}

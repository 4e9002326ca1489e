/* Reads the C descriptors of Fortran arrays (Fortran 2018, section 18.5), for the module linreg_arrays.
 *
 * Only C can ask an assumed-type argument for its type and strides. The alternative in Fortran, class(*), is no use:
 * gfortran 12 passes it `cells%b` as the address of `cells`, so the component cannot be found.
 * ISO_Fortran_binding.h must be that of the compiler that builds the modules. */
#include <ISO_Fortran_binding.h>
#include <linreg/linreg.h>
#include <stdbool.h>
#include <string.h>

/* These and the structs below repeat linreg_arrays.f90, which describes them. */
enum { kUnknown = -1, kInteger = 100, kLogical = 101, kMostDimensions = 16 };

typedef struct {
  char* data;
  int32_t type, memory, element_size, rank;
  bool lasts;
  int64_t extents[kMostDimensions], strides[kMostDimensions];
  linreg_sparse sparse;
} Layout;

typedef struct {
  linreg_view view;
  Layout layout;
} Array;

/* The layout of linreg_labels, with a stride in its padding. */
typedef struct {
  const void* data;
  int64_t count;
  int32_t memory, stride;
} StridedLabels;
_Static_assert(sizeof(StridedLabels) == sizeof(linreg_labels), "the stride must fit in the padding");

static int32_t type_of(const CFI_cdesc_t* array) {
  const CFI_type_t type = array->type;
  if (type == CFI_type_float) return LINREG_F32;
  if (type == CFI_type_double) return LINREG_F64;
  if (type == CFI_type_int8_t || type == CFI_type_int16_t || type == CFI_type_int32_t || type == CFI_type_int64_t) {
    return kInteger;
  }
  /* The standard has a type code for logical(c_bool) alone. gfortran adds a family of them, one for each kind. */
#ifdef CFI_type_Logical
  if ((type & CFI_type_mask) == CFI_type_Logical && array->elem_len <= sizeof(int64_t)) return kLogical;
#endif
  return type == CFI_type_Bool ? kLogical : kUnknown;
}

static Layout layout_of(const CFI_cdesc_t* array) {
  Layout layout = {.type = kUnknown, .memory = LINREG_HOST, .element_size = 1};
  if (array->version != CFI_VERSION || (array->attribute == CFI_attribute_pointer && !array->base_addr)) return layout;
  layout.data = array->base_addr;
  layout.type = type_of(array);
  if (array->elem_len > 0) layout.element_size = (int32_t)array->elem_len;
  layout.rank = (unsigned char)array->rank;
  for (int d = 0; d < layout.rank; ++d) {
    /* gfortran gives an empty section such as x(5:1) a negative extent. */
    layout.extents[d] = array->dim[d].extent > 0 ? array->dim[d].extent : 0;
    layout.strides[d] = array->dim[d].sm;
  }
  return layout;
}

/* What is no real matrix gets a type that every call refuses. */
linreg_view linreg_fortran_matrix(const Layout* layout) {
  linreg_view view = {layout->data, layout->type, layout->memory, 1, 1, 0, 0};
  const int64_t size = layout->element_size;
  if (layout->rank > 2 || layout->strides[0] % size != 0 || layout->strides[1] % size != 0) view.type = kUnknown;
  if (layout->rank >= 1) view.rows = layout->extents[0], view.row_stride = layout->strides[0] / size;
  if (layout->rank >= 2) view.cols = layout->extents[1], view.col_stride = layout->strides[1] / size;
  return view;
}

Layout linreg_fortran_layout_of_view(const linreg_view* view) {
  const int32_t size = view->type == LINREG_F32 ? sizeof(float) : sizeof(double);
  const int32_t type = view->type == LINREG_F32 || view->type == LINREG_F64 ? view->type : kUnknown;
  return (Layout){.data = (char*)view->data,
                  .type = type,
                  .memory = view->memory,
                  .element_size = size,
                  .rank = 2,
                  .lasts = true,
                  .extents = {view->rows, view->cols},
                  .strides = {view->row_stride * size, view->col_stride * size}};
}

/* The layout of an array, or of the array that a scalar linreg_array stands for. */
Layout linreg_fortran_layout(const CFI_cdesc_t* array) {
  if (array->rank != 0 || array->type != CFI_type_struct || array->elem_len != sizeof(Array)) return layout_of(array);
  const Array* const held = array->base_addr;
  return held->layout.lasts ? held->layout : linreg_fortran_layout_of_view(&held->view);
}

linreg_view linreg_fortran_view(const CFI_cdesc_t* array) {
  const Layout layout = linreg_fortran_layout(array);
  return linreg_fortran_matrix(&layout);
}

static Array array_in(const CFI_cdesc_t* array, int32_t memory) {
  Layout layout = layout_of(array);
  layout.memory = memory;
  layout.lasts = true;
  return (Array){linreg_fortran_matrix(&layout), layout};
}

/* Fortran wants a C name for each of its interfaces. */
Array linreg_fortran_on_device(const CFI_cdesc_t* array) { return array_in(array, LINREG_DEVICE); }
Array linreg_fortran_borrow_f32(const CFI_cdesc_t* array) { return array_in(array, LINREG_HOST); }
Array linreg_fortran_borrow_f64(const CFI_cdesc_t* array) { return array_in(array, LINREG_HOST); }

/* A count of -1, which every call refuses, stands for a pointer that is null or a stride that does not fit. */
static StridedLabels labels_of(const CFI_cdesc_t* values, int32_t memory) {
  const Layout layout = layout_of(values);
  const int32_t stride = (int32_t)(layout.strides[0] / layout.element_size);
  const bool usable = layout.type == kInteger && (int64_t)stride * layout.element_size == layout.strides[0];
  return (StridedLabels){layout.data, usable ? layout.extents[0] : -1, memory, stride};
}

StridedLabels linreg_fortran_labels32(const CFI_cdesc_t* values) { return labels_of(values, LINREG_INT32); }
StridedLabels linreg_fortran_labels64(const CFI_cdesc_t* values) { return labels_of(values, LINREG_HOST); }

static int64_t read_integer(const char* element, int32_t size) {
  if (size == sizeof(int8_t)) return *(const int8_t*)element;
  if (size == sizeof(int16_t)) return *(const int16_t*)element;
  return size == sizeof(int32_t) ? *(const int32_t*)element : *(const int64_t*)element;
}

/* Copies along the first dimension. The type stays, or else it becomes f64 or a 64-bit integer. */
static void copy_run(const Layout* from, const char* source, const Layout* to, char* destination) {
  const int32_t size = from->element_size;
  const bool same = from->type == to->type && size == to->element_size;
  if (same && from->strides[0] == size && to->strides[0] == size) {
    memcpy(destination, source, from->extents[0] * size);
    return;
  }
  if (same && from->strides[0] == 0 && to->strides[0] == 1) { /* The mask of an interior. */
    memset(destination, *source, from->extents[0]);
    return;
  }
  for (int64_t i = 0; i < from->extents[0]; ++i, source += from->strides[0], destination += to->strides[0]) {
    if (same && size == sizeof(double)) {
      memcpy(destination, source, sizeof(double));
    } else if (same && size == sizeof(float)) {
      memcpy(destination, source, sizeof(float));
    } else if (same) {
      for (int32_t byte = 0; byte < size; ++byte) destination[byte] = source[byte];
    } else if (from->type == LINREG_F32) {
      *(double*)destination = *(const float*)source;
    } else if (to->type == LINREG_F64) {
      const int64_t value = read_integer(source, size);
      *(double*)destination = from->type == kLogical ? value != 0 : (double)value;
    } else {
      *(int64_t*)destination = read_integer(source, size);
    }
  }
}

/* Copies between two arrays on the host, of one shape and of rank 1 or more. */
void linreg_fortran_copy(const Layout* from, const Layout* to) {
  for (int d = 0; d < from->rank; ++d) {
    if (from->extents[d] <= 0) return;
  }
  int64_t place[kMostDimensions] = {0};
  for (int carried = 0; carried < from->rank;) {
    const char* source = from->data;
    char* destination = to->data;
    for (int d = 1; d < from->rank; ++d) {
      source += place[d] * from->strides[d];
      destination += place[d] * to->strides[d];
    }
    copy_run(from, source, to, destination);
    for (carried = 1; carried < from->rank && ++place[carried] == from->extents[carried];) place[carried++] = 0;
  }
}

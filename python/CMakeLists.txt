find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# The extension holds the library's own objects, and so loads the CUDA module that lies beside it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(_core PRIVATE linreg_objects)
target_link_options(_core PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS _core LIBRARY DESTINATION linreg COMPONENT python)
if(LINREG_HAS_CUDA)
  add_dependencies(_core linreg_cuda)
  install(TARGETS linreg_cuda LIBRARY DESTINATION linreg COMPONENT python)
endif()

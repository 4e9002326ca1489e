find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

if(SKBUILD)
  # A wheel may have a C++ runtime of its own, so it shares no types or exception translators with other extensions.
  set(for_a_wheel STABLE_ABI NB_DOMAIN linreg)
endif()

# The extension holds the library's own objects, and so loads the CUDA module that lies beside it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core ${for_a_wheel} NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(_core PRIVATE linreg_objects)
target_link_options(_core PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS _core LIBRARY DESTINATION linreg COMPONENT python)

if(SKBUILD AND LINREG_HAS_COMMAND)
  target_link_libraries(_core PRIVATE linreg_command_line)
  set_property(SOURCE command.cpp PROPERTY COMPILE_DEFINITIONS LINREG_HAS_COMMAND)
endif()

if(LINREG_HAS_CUDA)
  add_dependencies(_core linreg_cuda)
  install(TARGETS linreg_cuda LIBRARY DESTINATION linreg COMPONENT python)
  if(SKBUILD)
    # NVIDIA's wheels come before the system's toolkit, since a PyTorch imported later gets the same cuBLAS.
    set_property(TARGET linreg_cuda APPEND PROPERTY INSTALL_RPATH
                 $ORIGIN/../nvidia/cu13/lib $ORIGIN/../nvidia/cublas/lib $ORIGIN/../nvidia/cusolver/lib)
  endif()
endif()

# scripts/wheel gathers the licences of the libraries that it bundles.
if(LINREG_BUNDLED_LICENCES)
  install(DIRECTORY ${LINREG_BUNDLED_LICENCES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled COMPONENT python)
endif()

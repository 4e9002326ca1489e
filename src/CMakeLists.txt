set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)

function(finish_library target name export)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} LINK_DEPENDS ${exports}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  install(TARGETS ${target} EXPORT ${export})
endfunction()

# What the library, the CUDA module and the tests need to see each other's insides.
add_library(linreg_internal INTERFACE)
target_include_directories(linreg_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(linreg_internal INTERFACE LINREG_VERSION="${PROJECT_VERSION}")

add_library(linreg_numerics INTERFACE)
target_link_libraries(linreg_numerics INTERFACE Boost::headers Eigen3::Eigen hwy::hwy)
# GCC 12 sees a use after free in Eigen's resize, where there is none.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
  target_compile_options(linreg_numerics INTERFACE -Wno-use-after-free)
endif()
if(Eigen3_VERSION VERSION_GREATER_EQUAL 5)
  target_compile_options(linreg_numerics INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include \"${CMAKE_CURRENT_SOURCE_DIR}/base/eigen5.hpp\">")
endif()
# The kernels keep vectors in arrays, which the scalable instruction sets cannot.
set(unwanted "HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV")
# Later versions have more variants of AVX-512, in the bits below its own. They would be copies of the same kernels.
if(hwy_VERSION VERSION_GREATER 1.0.3)
  string(APPEND unwanted "|(HWY_AVX3-1)")
endif()
target_compile_definitions(linreg_numerics INTERFACE EIGEN_DONT_PARALLELIZE "HWY_DISABLED_TARGETS=(${unwanted})")

file(GLOB sources CONFIGURE_DEPENDS base/*.cpp backend/*.cpp cpu/*.cpp data/*.cpp solve/*.cpp models/*/*.cpp api/*.cpp)
add_library(linreg_objects OBJECT ${sources})
target_link_libraries(linreg_objects PUBLIC linreg_internal linreg_numerics OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
compile_by_folder(linreg_objects)
# linreg_gpu_cost replaces this object with one of its own.
set_source_files_properties(data/cuda_module.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(linreg SHARED)
add_library(linreg::linreg ALIAS linreg)
target_link_libraries(linreg PRIVATE linreg_objects)
target_include_directories(linreg PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(linreg PUBLIC cxx_std_20)
finish_library(linreg linreg linreg)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)

if(LINREG_HAS_CUDA)
  file(GLOB sources CONFIGURE_DEPENDS cuda/*.cpp cuda/*.cu)
  add_library(linreg_cuda MODULE ${sources})
  target_link_libraries(linreg_cuda PRIVATE linreg_internal CUDA::cudart_static CUDA::cublas CUDA::cusolver
                        OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
  target_compile_options(linreg_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  set_target_properties(linreg_cuda PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
  target_link_options(linreg_cuda PRIVATE LINKER:--version-script=${exports})
  add_dependencies(linreg linreg_cuda)
  install(TARGETS linreg_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

if(LINREG_HAS_MPI)
  add_library(linreg_mpi SHARED mpi/team.cpp)
  add_library(linreg::mpi ALIAS linreg_mpi)
  # An installed linreg::mpi takes the MPI of the project that finds it.
  target_link_libraries(linreg_mpi PUBLIC linreg $<BUILD_INTERFACE:MPI::MPI_CXX> PRIVATE linreg_internal)
  # Under --as-needed, the weak reference in fortran/linreg_mpi_link.c would not keep the library.
  target_link_options(linreg_mpi INTERFACE $<$<LINK_LANGUAGE:Fortran>:LINKER:--no-as-needed>)
  finish_library(linreg_mpi mpi linregMpi)
endif()

include(fortran/expand_ranks.cmake)
expand_ranks(fortran/linreg_accumulators.f90.in accumulators)
expand_ranks(fortran/linreg_factorizations.f90.in factorizations)
expand_ranks(fortran/linreg_penalties.f90.in penalties)
expand_ranks(fortran/linreg_routines.f90.in routines)
set(sources linreg_descriptors.c linreg_journal.c linreg_lease_table.c linreg_mpi_link.c linreg_c.f90
            linreg_errors.f90 linreg_arrays.f90 linreg_fields.f90 linreg_leases.f90 linreg_handles.f90
            linreg_mpi_teams.f90 linreg_option_types.f90 linreg_arguments.f90 linreg_members.f90 linreg_tables.f90
            linreg_absorb.f90 linreg_results.f90 linreg_calls.f90 linreg_queued.f90 linreg_states.f90
            linreg_penalty_types.f90)
list(TRANSFORM sources PREPEND fortran/)
list(APPEND sources ${accumulators} ${factorizations} ${penalties} ${routines} fortran/linreg.f90)
list(TRANSFORM sources REPLACE ".*/" "" OUTPUT_VARIABLE names)
set(LINREG_FORTRAN_FILES ${names} PARENT_SCOPE)
install(FILES ${sources} DESTINATION ${CMAKE_INSTALL_DATADIR}/linreg)
if(LINREG_HAS_FORTRAN)
  enable_language(C)
  add_library(linreg_fortran STATIC ${sources})
  add_library(linreg::fortran ALIAS linreg_fortran)
  set(modules ${PROJECT_BINARY_DIR}/fortran)
  set_target_properties(linreg_fortran PROPERTIES EXPORT_NAME fortran Fortran_MODULE_DIRECTORY ${modules})
  target_include_directories(linreg_fortran PUBLIC
    $<BUILD_INTERFACE:${modules}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/linreg/fortran>)
  target_compile_options(linreg_fortran PRIVATE "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-std=f2018;-Wall>")
  # The C sources need the Fortran compiler's ISO_Fortran_binding.h, and none of the headers beside it.
  find_file(LINREG_FORTRAN_BINDING ISO_Fortran_binding.h HINTS ${CMAKE_Fortran_IMPLICIT_INCLUDE_DIRECTORIES}
            ${CMAKE_Fortran_IMPLICIT_LINK_DIRECTORIES} PATH_SUFFIXES include ../include REQUIRED)
  configure_file(${LINREG_FORTRAN_BINDING} binding/ISO_Fortran_binding.h COPYONLY)
  target_include_directories(linreg_fortran SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/binding)
  target_compile_definitions(linreg_fortran PRIVATE $<$<COMPILE_LANGUAGE:C>:LINREG_FORTRAN_ARCHIVE>)
  target_link_libraries(linreg_fortran PUBLIC linreg)
  install(TARGETS linreg_fortran EXPORT linreg)
  install(DIRECTORY ${modules} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/linreg)
endif()

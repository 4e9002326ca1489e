find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(OpenBLAS REQUIRED)
# Clang calls libatomic for OpenMP's sums in long double.
link_libraries($<$<CXX_COMPILER_ID:Clang>:atomic>)

add_executable(bench_linreg cpu.cpp data.cpp main.cpp operations.cpp queued.cpp recipe.cpp stencils.cpp)
target_include_directories(bench_linreg SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
target_link_libraries(bench_linreg PRIVATE linreg linreg_internal benchmark::benchmark CLI11::CLI11 fmt::fmt
                      OpenMP::OpenMP_CXX hwy::hwy ${OpenBLAS_LIBRARIES})
if(LINREG_HAS_CUDA)
  target_sources(bench_linreg PRIVATE gpu.cu)
  target_link_libraries(bench_linreg PRIVATE CUDA::cudart_static CUDA::cublas CUDA::cusolver)
  set_target_properties(bench_linreg PROPERTIES CUDA_STANDARD 20)
  target_compile_options(bench_linreg PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
else()
  target_sources(bench_linreg PRIVATE no_gpu.cpp)
endif()
install(TARGETS bench_linreg)

# The sweep holds the library's own objects and those of its CUDA module. Its hundreds of kernels take minutes to compile,
# so only scripts/gpu-build asks for it, and it gets the last architecture alone.
if(LINREG_HAS_CUDA)
  find_package(nlohmann_json REQUIRED)
  file(GLOB sources CONFIGURE_DEPENDS tuning/*.cpp tuning/*.cu)
  add_executable(bench_gpu_tuning EXCLUDE_FROM_ALL ${sources} $<TARGET_OBJECTS:linreg_cuda>
                 "$<FILTER:$<TARGET_OBJECTS:linreg_objects>,EXCLUDE,/cuda_module[.]>")
  add_dependencies(bench_gpu_tuning linreg_cuda)
  target_link_libraries(bench_gpu_tuning PRIVATE linreg_internal linreg_numerics nlohmann_json::nlohmann_json fmt::fmt
                        CUDA::cudart_static CUDA::cublas CUDA::cusolver OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
  target_compile_definitions(bench_gpu_tuning PRIVATE LINREG_SWEEP_ALL=true)
  target_compile_options(bench_gpu_tuning PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  list(GET CMAKE_CUDA_ARCHITECTURES -1 newest)
  set_target_properties(bench_gpu_tuning PROPERTIES CUDA_STANDARD 20 CUDA_ARCHITECTURES ${newest})
endif()

if(LINREG_HAS_MPI)
  add_executable(bench_linreg_mpi cpu.cpp data.cpp mpi.cpp)
  target_include_directories(bench_linreg_mpi SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
  target_link_libraries(bench_linreg_mpi PRIVATE linreg::mpi linreg_internal benchmark::benchmark fmt::fmt
                        OpenMP::OpenMP_CXX hwy::hwy ${OpenBLAS_LIBRARIES})
  install(TARGETS bench_linreg_mpi)
endif()

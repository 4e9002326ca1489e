# These two leave it to their users to link the library, since the Python extension has the library's objects already.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|command_line).cpp$")
add_library(linreg_cli STATIC ${sources})
target_include_directories(linreg_cli SYSTEM PRIVATE ${UNISTRING_INCLUDE_DIR})
target_link_libraries(linreg_cli PUBLIC linreg_internal Boost::headers FastFloat::fast_float fmt::fmt
                      nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX ${UNISTRING_LIBRARY})
compile_by_folder(linreg_cli)

# The options are apart, since the fuzzers need only the rest.
add_library(linreg_command_line STATIC command_line.cpp)
target_link_libraries(linreg_command_line PUBLIC linreg_cli PRIVATE CLI11::CLI11)

add_executable(linreg_command main.cpp)
set_target_properties(linreg_command PROPERTIES OUTPUT_NAME linreg)
target_link_libraries(linreg_command PRIVATE linreg_command_line linreg_cli linreg)
install(TARGETS linreg_command)

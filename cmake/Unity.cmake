# Compiles a target's C++ sources as one unit for each folder, since most of their time goes to the headers and templates
# that they share. So names must be unique within a folder, also in unnamed namespaces.
function(compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "[.]cpp$")
  foreach(source IN LISTS sources)
    # A Highway kernel includes its own file again for each instruction set, and must stay a unit by itself.
    file(STRINGS ${source} is_kernel REGEX "^#define HWY_TARGET_INCLUDE")
    if(NOT is_kernel)
      cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
      cmake_path(GET path PARENT_PATH folder)
      cmake_path(GET folder FILENAME group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${LINREG_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

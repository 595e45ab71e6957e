# Sets with_vulkan and with_matrices. The loader is not linked, so only its headers are needed.
set(with_vulkan OFF)
if(ISOBIT_VULKAN AND NOT ISOBIT_CORE_ONLY AND NOT ISOBIT_FUZZ)
  find_path(ISOBIT_VULKAN_HEADERS vulkan/vulkan.hpp HINTS $ENV{VULKAN_SDK}/include
            DOC "The folder that holds vulkan/vulkan.hpp")
  find_program(ISOBIT_GLSLANG NAMES glslang glslangValidator HINTS $ENV{VULKAN_SDK}/bin
               DOC "The compiler of the Vulkan shaders")
  if(ISOBIT_VULKAN_HEADERS AND ISOBIT_GLSLANG)
    set(with_vulkan ON)
  else()
    message(NOTICE "Vulkan's headers or glslang were not found, so this build has no Vulkan backend")
  endif()
endif()

set(glslang ${ISOBIT_GLSLANG} --quiet --target-env vulkan1.3)

function(glslang_has result extension)
  set(trial ${PROJECT_BINARY_DIR}/CMakeFiles/trial)
  file(WRITE ${trial}.comp "#version 460\n#extension ${extension} : require\nvoid main() {}\n")
  execute_process(COMMAND ${glslang} ${trial}.comp -o ${trial}.spv RESULT_VARIABLE status
                  OUTPUT_QUIET ERROR_QUIET)
  string(COMPARE EQUAL "${status}" 0 found)
  set(${result} ${found} PARENT_SCOPE)
endfunction()

if(with_vulkan)
  glslang_has(with_vulkan GL_EXT_spirv_intrinsics)
  glslang_has(with_matrices GL_KHR_cooperative_matrix)
  if(NOT with_vulkan)
    message(NOTICE "${ISOBIT_GLSLANG} cannot compile for Vulkan 1.3, so this build has no Vulkan backend")
  elseif(NOT with_matrices)
    message(NOTICE "${ISOBIT_GLSLANG} lacks cooperative matrices, so Vulkan will read prompts more "
                   "slowly. Name a newer one in ISOBIT_GLSLANG")
  endif()
endif()

# Compiles the shaders of src/backends/gpu/vulkan, and adds to `target` the file that holds them.
function(embed_shaders target)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/gpu/vulkan/shaders/*.comp)
  if(NOT with_matrices)
    list(FILTER sources EXCLUDE REGEX "_matrices\\.comp$")
  endif()
  set(folder ${PROJECT_BINARY_DIR}/shaders)
  include(${PROJECT_SOURCE_DIR}/src/backends/gpu/vulkan/numerics_constants.cmake)
  isobit_write_numerics_constants(${folder})
  set(arrays "")
  set(entries "")
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    set(words ${folder}/${name}.inc)
    add_custom_command(OUTPUT ${words} DEPENDS ${source} ${ISOBIT_GLSLANG} DEPFILE ${words}.d
                       COMMAND ${glslang} -I${folder} -g0 -x --depfile ${words}.d -o ${words} ${source}
                       COMMENT "Compiling the shader ${name}" VERBATIM)
    set_property(SOURCE ${folder}/shaders.cpp APPEND PROPERTY OBJECT_DEPENDS ${words})
    string(APPEND arrays "constexpr uint32_t k_${name}[] = {\n#include \"${name}.inc\"\n};\n")
    string(APPEND entries "{\"${name}\", k_${name}},\n")
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/cmake/shaders.cpp.in ${folder}/shaders.cpp @ONLY)
  target_sources(${target} PRIVATE ${folder}/shaders.cpp)
endfunction()

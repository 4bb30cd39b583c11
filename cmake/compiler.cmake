if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# A designated initialiser that leaves members at their defaults is not a mistake.
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wno-missing-field-initializers)
if(TROUPE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

# Calls within and between our libraries are direct. Multiplies and adds are never fused, so that a
# reduction rounds alike on every CPU.
add_compile_options(-fno-semantic-interposition -fno-plt -ffp-contract=off)
add_link_options(LINKER:--as-needed)
# GCC would clear each request with `rep stos`, which takes longer to start than a message to send.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign)
endif()
# Lets a prefetch ask for a line to write to. The few CPUs that lack the instruction ignore it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mprfchw)
endif()

if(TROUPE_SANITIZE)
  add_compile_options(-fsanitize=${TROUPE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  add_link_options(-fsanitize=${TROUPE_SANITIZE})
endif()

function(troupe_export_only library version_script)
  set(script ${PROJECT_SOURCE_DIR}/${version_script})
  target_link_options(${library} PRIVATE
    LINKER:--version-script=${script} LINKER:-Bsymbolic-functions LINKER:--no-undefined)
  set_property(TARGET ${library} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# Parsing the same headers and instantiating the same templates is most of the time of a build, so a
# target's files are compiled in batches. Names that are private to a file must therefore differ
# within a namespace. -DTROUPE_UNITY_BUILD=OFF compiles each file alone.
option(TROUPE_UNITY_BUILD "Compile a target's files in batches" ON)
function(troupe_compile_in_batches target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TROUPE_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 22)
  # GCC takes an included file for a header, and would object to a coroutine's private types in it.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# For code whose speed does not matter. It compiles in under half the time.
function(troupe_optimise_lightly)
  foreach(target ${ARGV})
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endforeach()
endfunction()

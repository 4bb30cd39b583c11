# The Python package. Its folder holds a whole installation: bin, include and lib.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/troupe)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE troupe_core Python::NumPy)
# Built with any NumPy 2, the module then runs with 1.26 too, whose C interface is that of 1.25.
target_compile_definitions(_core PRIVATE
  NPY_TARGET_VERSION=NPY_1_25_API_VERSION NPY_NO_DEPRECATED_API=NPY_1_25_API_VERSION)
troupe_compile_in_batches(_core)
if(TROUPE_QUICK_BUILD)
  get_property(nanobind DIRECTORY PROPERTY BUILDSYSTEM_TARGETS) # Its name depends on the ABI.
  list(FILTER nanobind INCLUDE REGEX ^nanobind-static)
  troupe_optimise_lightly(_core ${nanobind})
endif()
set_target_properties(_core PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib/troupe")
if(SKBUILD)
  install(TARGETS _core DESTINATION .)
  file(GLOB nanobind_licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${nanobind_licence} DESTINATION share/doc/troupe RENAME nanobind.LICENSE)
endif()

# Links make the same of the build folder, for PYTHONPATH=BUILD_FOLDER/python.
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS troupe/*.py* troupe/ray)
foreach(path ${modules} ${CMAKE_CURRENT_SOURCE_DIR}/troupe/py.typed
        ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

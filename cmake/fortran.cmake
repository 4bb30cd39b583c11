# The Fortran bindings of both fronts. Their procedures are C, so only the modules need gfortran. We
# run that ourselves, as none of the project's flags suit it.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(TROUPE_GFORTRAN gfortran DOC "Compiles the Fortran modules; OFF to do without")
if(NOT TROUPE_GFORTRAN)
  message(WARNING "There is no gfortran, so Troupe will have no Fortran modules and no mpifort.")
endif()

file(GLOB generator_inputs CONFIGURE_DEPENDS src/fortran/generator/*.py src/fortran/generator/*.f90
  src/fortran/adapters.h src/mpi/mpich/extensions.h include/*.h include/troupe/*.h)
set(compile_fortran ${TROUPE_GFORTRAN} -O1 -fPIC -ffree-line-length-none)

function(troupe_add_fortran name soname_version front header install_folder)
  set(folder ${PROJECT_BINARY_DIR}/fortran/${front})
  add_custom_command(
    OUTPUT ${folder}/bindings.c ${folder}/mpif.h ${folder}/foundations.f90 ${folder}/interfaces.f90
    COMMAND Python3::Interpreter -B src/fortran/generator ${header} ${folder}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DEPENDS ${generator_inputs} ${header} VERBATIM)
  add_library(${name} SHARED ${folder}/bindings.c)
  if(TROUPE_GFORTRAN)
    add_custom_command(OUTPUT ${folder}/foundations.o COMMAND ${compile_fortran} -c foundations.f90
      WORKING_DIRECTORY ${folder} DEPENDS ${folder}/foundations.f90 VERBATIM)
    target_sources(${name} PRIVATE ${folder}/foundations.o)
  endif()
  target_include_directories(${name} PRIVATE src)
  target_compile_options(${name} PRIVATE -O1 -fno-inline)
  target_link_libraries(${name} PRIVATE ${front})
  set_target_properties(${name} PROPERTIES SOVERSION ${soname_version} INSTALL_RPATH $ORIGIN)
  # Not troupe_export_only: a program's address for MPI_CONVERSION_FN_NULL must be ours too.
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/fortran.map LINKER:--no-undefined)
  troupe_place(${name} ${install_folder})
endfunction()

troupe_add_fortran(troupe-fortran 1 mpi_abi include/mpi.h lib)
troupe_add_fortran(mpifort 12 mpi src/mpi/mpich/mpi.h lib/troupe/mpich)

if(TROUPE_GFORTRAN)
  set(folder ${PROJECT_BINARY_DIR}/fortran/mpi_abi)
  set(products mpif.h mpi.mod mpi_f08.mod)
  list(TRANSFORM products PREPEND ${PROJECT_BINARY_DIR}/include/ OUTPUT_VARIABLE placed)
  add_custom_command(OUTPUT ${placed}
    COMMAND ${compile_fortran} -fsyntax-only interfaces.f90
    COMMAND ${CMAKE_COMMAND} -E copy ${products} ${PROJECT_BINARY_DIR}/include
    WORKING_DIRECTORY ${folder} DEPENDS ${folder}/foundations.o ${folder}/interfaces.f90 VERBATIM)
  add_custom_target(fortran_modules ALL DEPENDS ${placed})
  add_dependencies(fortran_modules troupe-fortran)
  install(FILES ${placed} DESTINATION include)
  foreach(name mpifort mpif90 mpif77)
    troupe_place_link(mpicc bin/${name})
  endforeach()
endif()

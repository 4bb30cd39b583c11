# Copies PMIx, hwloc, UCX and what they need into an installation, so that it runs on a machine that
# has none of them. `cmake --install` runs this, with core, ucx_folder and patchelf set.
cmake_policy(VERSION 3.25)
set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/troupe/bundled)
set(notices $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/doc/troupe)

# Under the name that the loader asks for, as a wheel cannot hold links.
function(bundle library destination search_path)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} original)
  file(MAKE_DIRECTORY ${destination} ${notices})
  file(COPY_FILE ${original} ${destination}/${name})
  execute_process(COMMAND ${patchelf} --force-rpath --set-rpath ${search_path} ${destination}/${name}
    COMMAND_ERROR_IS_FATAL ANY)

  # Debian records a library under either /lib or /usr/lib.
  string(REGEX REPLACE "^/usr" "*" pattern ${original})
  execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(package AND EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${notices}/${package}.copyright)
  else()
    message(WARNING "Found no licence for ${library}. Add it before you pass this package on.")
  endif()
endfunction()

file(GLOB ucx_modules ${ucx_folder}/ucx/libuct_*.so.0)
list(FILTER ucx_modules INCLUDE REGEX "libuct_(cma|ib|ib_mlx5|rdmacm)\\.")
# Left to the machine: the compiler's run time, and the verbs libraries, which must suit its drivers.
file(GET_RUNTIME_DEPENDENCIES
  LIBRARIES ${core} ${ucx_folder}/libucp.so.0 MODULES ${ucx_modules}
  PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|ibverbs|rdmacm|mlx5|uct_.*)\\.so"
  RESOLVED_DEPENDENCIES_VAR needed CONFLICTING_DEPENDENCIES_PREFIX conflicting)
# One library that is found by two paths, as through /lib and /usr/lib.
foreach(name ${conflicting_FILENAMES})
  list(GET conflicting_${name} 0 library)
  list(APPEND needed ${library})
endforeach()

foreach(library ${needed} ${ucx_folder}/libucp.so.0)
  bundle(${library} ${folder} "$ORIGIN")
endforeach()
foreach(module ${ucx_modules})
  bundle(${module} ${folder}/ucx "$ORIGIN:$ORIGIN/..")
endforeach()

# shellcheck shell=sh
# Adds what a link needs. The result gets a path into the cache only for a library that it could not find otherwise.
#
# From the toolchain:
#   _ce_libraries   the toolkit's library folder
#   _ce_sysroot     the compiler's own glibc; empty for the system's gcc, which needs none of the second half
#   _ce_runtime     the compiler's own libstdc++, libgomp and sanitizers
#   _ce_portable    stand-ins for libstdc++ (see portable_libstdcxx.py), in `program` and `shared`
#   _ce_libstdcxx   N of the compiler's libstdc++.so.6.0.N
# From gcc.sh: _ce_host_libs, the host's folder of glibc's development files, if it has one.

_ce_host_has() {
  for _ce_folder in "/usr/lib/$_ce_multiarch" "/lib/$_ce_multiarch" /usr/lib64 /usr/lib; do
    [ ! -e "$_ce_folder/$1" ] || return 0
  done
  return 1
}

# libstdc++.so.6.0.N serves every compiler up to its own N.
_ce_host_libstdcxx_suffices() {
  _ce_tried=$_ce_libstdcxx
  until _ce_host_has "libstdc++.so.6.0.$_ce_tried"; do
    [ "$((_ce_tried += 1))" -lt "$((_ce_libstdcxx + 12))" ] || return 1
  done
}

# First, read the command line.
_ce_output=program # or shared
_ce_has_input=''   # else this is a query, such as -v, which a linker option would turn into a link
_ce_names_cuda_library='' _ce_loads_toolkit='' _ce_loads_runtime='' _ce_searches_other_cuda='' _ce_loads_fetched=''
for _ce_arg do
  case $_ce_arg in
    -shared) _ce_output=shared ;;
    -fopenmp | -lgomp) _ce_host_has libgomp.so.1 || _ce_loads_runtime=1 ;;
    -fsanitize=*) _ce_loads_runtime=1 ;;
    -lstdc++ | -lgcc_s) ;;
    -l?*) [ ! -e "${_CUDAENV_LIBRARIES:-/dev/null}/lib${_ce_arg#-l}.so" ] || _ce_loads_fetched=1 ;;
  esac
  case $_ce_arg in
    -lcuda | -lnvidia-ml) _ce_names_cuda_library=1 ;; # the driver's, which the toolkit has only as stubs
    -lcu* | -ln[cpv]*)
      _ce_names_cuda_library=1
      [ ! -e "$_ce_libraries/lib${_ce_arg#-l}.so" ] || _ce_loads_toolkit=1
      ;;
    */stubs/*) ;;
    *"$_ce_home"/lib*/*.so* | "$_ce_toolkit"/*.so*) _ce_loads_toolkit=1 ;;
    -L?*)
      _ce_folder=${_ce_arg#-L}
      if [ -e "$_ce_folder/libcudart.so" ] && [ ! "$_ce_folder/libcudart.so" -ef "$_ce_libraries/libcudart.so" ]; then
        [ -e "$_ce_folder/../bin/.cudaenv-wrappers" ] || _ce_searches_other_cuda=1
      fi
      ;;
    *.o | *.c | *.cc | *.cpp | *.cxx | *.a) _ce_has_input=1 ;;
  esac
done

# Then the toolkit's part. With a stub, -lcuda links where there is no driver. No path to the stubs is ever recorded.
if [ -n "$_ce_names_cuda_library" ]; then
  [ -z "$_ce_searches_other_cuda" ] || set -- "-L$_ce_libraries" "$@"
  set -- "$@" "-L$_ce_libraries" "-L$_ce_libraries/stubs"
fi
if [ -n "$_ce_loads_toolkit" ]; then
  # RPATH, unlike RUNPATH, also serves the libraries that these libraries load.
  [ "$_ce_output" = shared ] || set -- -Xlinker --disable-new-dtags "$@"
  set -- -Xlinker -rpath -Xlinker "$_ce_libraries" "$@"
fi

# A system library that `setup` fetched lies in the store.
[ -z "$_ce_loads_fetched" ] || set -- "$@" "-L$_CUDAENV_LIBRARIES" -Xlinker -rpath -Xlinker "$_CUDAENV_LIBRARIES"

# Last, the compiler's part.
if [ -n "$_ce_sysroot" ]; then
  if [ -z "$_ce_host_libs" ]; then
    _ce_output=shared # with no libstdc++ of the host's to link to, a program is treated as a module is
    # The libraries that will be loaded are built for the host's glibc, which is newer than the one linked here.
    [ -z "$_ce_has_input" ] || set -- -Xlinker --allow-shlib-undefined "$@"
  fi
  if [ -n "$_ce_portable" ]; then
    set -- "-L$_ce_portable/$_ce_output" "$@"
  else
    case $_ce_output:$_ce_tool in program:*++) _ce_host_libstdcxx_suffices || _ce_loads_runtime=1 ;; esac
  fi
  if [ -n "$_ce_loads_runtime" ] && [ -n "$_ce_has_input" ]; then set -- "$@" -Xlinker -rpath -Xlinker "$_ce_runtime"; fi
  set -- "$@" -L/usr/local/lib
fi

# shellcheck shell=sh
# What a link needs. The result gets a path into the cache only for a library that it could not find otherwise.

_ce_host_has() {
  for _ce_dir in "/usr/lib/$_ce_multiarch" "/lib/$_ce_multiarch" /usr/lib64 /usr/lib; do
    [ ! -e "$_ce_dir/$1" ] || return 0
  done
  return 1
}

# libstdc++.so.6.0.N serves every compiler up to its own N.
_ce_host_has_libstdcxx() {
  _ce_count=$_ce_libstdcxx
  until _ce_host_has "libstdc++.so.6.0.$_ce_count"; do
    [ "$((_ce_count += 1))" -lt "$((_ce_libstdcxx + 12))" ] || return 1
  done
}

_ce_kind=program _ce_search='' _ce_needs_toolkit='' _ce_needs_runtime='' _ce_has_input=''
for _ce_arg do
  case $_ce_arg in
    -shared) _ce_kind=shared ;;
    -fopenmp | -lgomp) _ce_host_has libgomp.so.1 || _ce_needs_runtime=1 ;;
    -fsanitize=*) _ce_needs_runtime=1 ;;
    -lcuda | -lnvidia-ml) _ce_search=1 ;;
    -lcu* | -ln[cpv]*)
      _ce_search=1
      [ ! -e "$_ce_libraries/lib${_ce_arg#-l}.so" ] || _ce_needs_toolkit=1
      ;;
    */stubs/*) ;;
    *"$_ce_home"/lib*/*.so* | "$_ce_toolkit"/*.so*) _ce_needs_toolkit=1 ;;
    *.o | *.c | *.cc | *.cpp | *.cxx | *.a) _ce_has_input=1 ;;
  esac
done

# With a stub, -lcuda links where there is no driver. No path to the stubs is ever recorded.
[ -z "$_ce_search" ] || set -- "$@" "-L$_ce_libraries" "-L$_ce_libraries/stubs"
if [ -n "$_ce_needs_toolkit" ]; then
  # RPATH, unlike RUNPATH, also serves the libraries that these libraries load.
  [ "$_ce_kind" = shared ] || set -- -Xlinker --disable-new-dtags "$@"
  set -- -Xlinker -rpath -Xlinker "$_ce_libraries" "$@"
fi

if [ -n "$_ce_sysroot" ]; then
  if [ -z "$_ce_host_libs" ]; then
    _ce_kind=shared
    # The libraries that will be loaded are built for the host's glibc, which is newer than the one linked here.
    [ -z "$_ce_has_input" ] || set -- -Xlinker --allow-shlib-undefined "$@"
  fi
  if [ -n "$_ce_portable" ]; then
    set -- "-L$_ce_portable/$_ce_kind" "$@"
  elif [ "$_ce_kind${_ce_tool##*[cg]}" = program++ ]; then
    _ce_host_has_libstdcxx || _ce_needs_runtime=1
  fi
  [ -z "$_ce_needs_runtime" ] || [ -z "$_ce_has_input" ] || set -- "$@" -Xlinker -rpath -Xlinker "$_ce_runtime"
  set -- "$@" -L/usr/local/lib
fi

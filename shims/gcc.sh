# shellcheck shell=sh
# A toolchain's gcc: a relocated compiler, made to behave as the distribution's own.

_ce_target=$_ce_home _ce_hardcoded=/usr/local/cuda
# nvcc exports _HERE_ to the programs that it runs.
if [ -n "${_HERE_-}" ] && [ -z "${_CUDAENV_NVCC-}" ] && [ "${_ce_scope:-global}" != global ]; then
  . "$_ce_lib/other_nvcc.sh"
fi
case " $*" in *" @"*) . "$_ce_lib/response.sh" ;; esac
case $* in *"$_ce_hardcoded"* | *"$_ce_shims"/[il]* | *"$_ce_stale"/*) . "$_ce_lib/redirect.sh" ;; esac
case " $*${CPATH:+ -I}${C_INCLUDE_PATH:+ -I}${CPLUS_INCLUDE_PATH:+ -I}" in
  *" -I"* | *" -isystem"*) . "$_ce_lib/other_headers.sh" ;;
esac
case " $* " in *" -E "*) . "$_ce_lib/compiler_cache.sh" ;; esac

[ -z "${_ce_plain-}" ] || _ce_program='' _ce_sysroot=''
# shellcheck disable=SC2195  # the pattern is filled in when the wrapper is written
case "${_ce_program:+ $*} " in @PREDATED@) . "$_ce_lib/old_flags.sh" ;; esac
for _ce_host_libs in "/usr/lib/$_ce_multiarch" /usr/lib64 /usr/lib ''; do
  [ ! -f "$_ce_host_libs/crt1.o" ] || break
done
case " $* " in *" -"[cES]" "*) ;; *) . "$_ce_lib/link.sh" ;; esac
# Only code that uses torch or CUDA is repaired, and under nvcc that has been done. `build` caches any object.
case ${_CUDAENV_NVCC:+done}${_CUDAENV_BUILD:+build}" $* " in
  done*) _ce_repair='' ;;
  build*" -c "* | build*.c\ * | build*.cc\ * | build*.cpp\ * | build*.cxx\ *) ;;
  *torch/include* | *torch/lib/include* | *"$_ce_home"/include*) ;;
  *) _ce_repair='' ;;
esac
[ -n "$_ce_program" ] || [ -z "${_CUDAENV_OWN_CC-}${_CUDAENV_OWN_CXX-}" ] || . "$_ce_lib/own_compiler.sh"
[ -n "$_ce_program" ] || . "$_ce_lib/next.sh"

if [ -n "${_CUDAENV_NVCC-}" ]; then
  [ -z "$_ce_relax" ] || set -- -include "$_ce_relax" "$@"
  # New glibc headers break every nvcc in turn, so nvcc always reads the compiler's own, old ones.
  [ -z "$_ce_sysroot" ] || set -- -isysroot "$_ce_sysroot" "$@"
fi
if [ -n "$_ce_sysroot" ]; then
  # Link as the host does if it has glibc's development files, since its other libraries need its glibc.
  if [ -n "$_ce_host_libs" ]; then
    set -- --sysroot=/ "$@" "-B$_ce_host_libs/"
  else
    set -- "--sysroot=$_ce_sysroot" "$@"
  fi
  set -- ${_ce_binutils:+"-B$_ce_binutils/"} "$@" \
    -idirafter /usr/local/include -idirafter "/usr/include/$_ce_multiarch" -idirafter /usr/include
fi
[ -z "$_ce_support" ] || export LD_LIBRARY_PATH="$_ce_support${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
[ -n "${_ce_too_long-}$_ce_repair" ] || exec "$_ce_program" "$@"
. "$_ce_lib/run.sh"

# shellcheck shell=sh
# A toolchain's nvcc: the real one, paired with the toolchain's gcc.

_ce_target=$_ce_home _ce_hardcoded=/usr/local/cuda _ce_drop_targets=$_ce_gencode
case $* in *-opt[fi]*) . "$_ce_lib/response.sh" ;; esac
case $_ce_gencode$* in -gencode=arch=* | *"$_ce_hardcoded"* | *"$_ce_shims"/[il]*) . "$_ce_lib/redirect.sh" ;; esac
_ce_mark=$_ce_lib/ccache.h
[ -z "${CCACHE_DISABLE-}" ] || . "$_ce_lib/ccache.sh"

if [ -n "$_ce_gencode" ]; then
  # These outputs hold one target only.
  case " $* " in *" -ptx "* | *" --ptx "* | *" -cubin "* | *" --cubin "*) _ce_gencode=$_ce_one_target ;; esac
  eval "set -- $_ce_gencode \"\$@\""
fi
[ -z "$_ce_addons" ] || set -- "$@" "-I$_ce_addons/include" "-L$_ce_addons/lib"

# Only -ccbin tells nvcc which gcc it is. A caller's own -ccbin stands; PATH makes a plain name there mean ours.
case " $* " in
  *" -ccbin"[\ =]* | *" --compiler-bindir"[\ =]*) ;;
  *) set -- -ccbin "$_ce_home/gcc/bin" "$@" ;;
esac
export _CUDAENV_NVCC="$_ce_home" PATH="$_ce_home/gcc/bin:${PATH-}"
exec "$_ce_program" "$@"

# shellcheck shell=sh
# Runs the program that this name would mean without cudaenv.

# The program gets a PATH without the shims, so that a wrapper such as ccache's cannot come back here.
_ce_before='' _ce_after='' _ce_rest=${PATH-}:
while [ -n "$_ce_rest" ]; do
  _ce_dir=${_ce_rest%%:*} _ce_rest=${_ce_rest#*:}
  if [ "${_ce_dir:-.}" -ef "$_ce_shims/bin" ] || [ -e "${_ce_dir:-.}/.cudaenv-wrappers" ]; then
    if [ -z "$_ce_before" ]; then _ce_before=$_ce_after _ce_after=''; fi
  else
    _ce_after=$_ce_after$_ce_dir:
  fi
done

# _CUDAENV_TRIED holds the programs already run for this call, in case one of them calls a shim by its path.
_ce_find_next() {
  _ce_rest=$_ce_after$_ce_before
  while [ -n "$_ce_rest" ]; do
    _ce_dir=${_ce_rest%%:*} _ce_rest=${_ce_rest#*:}
    _ce_next=${_ce_dir:-.}/$1
    if [ -f "$_ce_next" ] && [ -x "$_ce_next" ] && [ ! "$_ce_next" -ef "$_ce_shims/bin/$1" ]; then
      case :${_CUDAENV_TRIED-}: in *:"$_ce_next":*) ;; *) return 0 ;; esac
    fi
  done
  _ce_next=''
  return 1
}

# Without us, torch takes the folder two levels above the first nvcc, and failing that /usr/local/cuda.
_ce_find_system_home() {
  _ce_target=/usr/local/cuda
  if _ce_find_next nvcc && [ -e "${_ce_next%/*}/../include/cuda_runtime.h" ]; then _ce_target=${_ce_next%/*/*}; fi
}

if [ -z "$_ce_home" ]; then
  _ce_hardcoded=/dev/null
  case " $*" in *" @"* | *-opt[fi]*) . "$_ce_lib/response.sh" ;; esac
  case $* in *"$_ce_shims"/[il]*)
    _ce_find_system_home
    . "$_ce_lib/redirect.sh"
    ;;
  esac
  _ce_mark=$_ce_lib/ccache.h
  [ -z "${CCACHE_DISABLE-}" ] || . "$_ce_lib/ccache.sh"
fi

if ! _ce_find_next "$_ce_tool"; then
  case $_ce_tool in
    nvcc) [ ! -x /usr/local/cuda/bin/nvcc ] || _ce_next=/usr/local/cuda/bin/nvcc ;;
    *-linux-*) _ce_find_next "${_ce_tool##*-}" ;;
  esac
fi
if [ -z "$_ce_next" ]; then
  printf 'cudaenv: there is no %s on PATH, and none is selected here\n' "$_ce_tool" >&2
  echo "hint: run \`cudaenv sync\`, or \`cudaenv install VERSION\` and \`cudaenv local VERSION\`" >&2
  exit 127
fi
_ce_rest=$_ce_before$_ce_after
PATH=${_ce_rest%:}
export _CUDAENV_TRIED="${_CUDAENV_TRIED-}:$_ce_next"
exec "$_ce_next" "$@"

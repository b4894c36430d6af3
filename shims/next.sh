# shellcheck shell=sh
# Runs the program that this name would mean without cudaenv.

# The program gets a PATH without the shims, so that a wrapper such as ccache's cannot come back here.
# _ce_before and _ce_after are its folders on either side of the first that is ours.
_ce_before='' _ce_after='' _ce_rest=${PATH-}:
while [ -n "$_ce_rest" ]; do
  _ce_folder=${_ce_rest%%:*} _ce_rest=${_ce_rest#*:}
  if [ "${_ce_folder:-.}" -ef "$_ce_shims/bin" ] || [ -e "${_ce_folder:-.}/.cudaenv-wrappers" ]; then
    if [ -z "$_ce_before" ]; then _ce_before=$_ce_after _ce_after=''; fi
  else
    _ce_after=$_ce_after$_ce_folder:
  fi
done

# _CUDAENV_TRIED holds the programs already run for this call, in case one of them calls a shim by its path.
_ce_find_next() {
  _ce_rest=$_ce_after$_ce_before
  while [ -n "$_ce_rest" ]; do
    _ce_folder=${_ce_rest%%:*} _ce_rest=${_ce_rest#*:}
    _ce_next=${_ce_folder:-.}/$1
    if [ -f "$_ce_next" ] && [ -x "$_ce_next" ] && [ ! "$_ce_next" -ef "$_ce_shims/bin/$1" ]; then
      case :${_CUDAENV_TRIED-}: in *:"$_ce_next":*) ;; *) return 0 ;; esac
    fi
  done
  _ce_next=''
  return 1
}

if [ -z "$_ce_home" ]; then
  # Nothing is selected, so paths into our own folders must mean what they would without us. torch would have taken
  # the folder two levels above the first nvcc, whatever it holds, and failing that /usr/local/cuda.
  _ce_hardcoded=/dev/null _ce_stale=${_CUDAENV_SET_CUDA_HOME:-/dev/null}
  case " $*" in *" @"* | *-opt[fi]*) . "$_ce_lib/response.sh" ;; esac
  case $* in *"$_ce_shims"/[il]* | *"$_ce_stale"/*)
    _ce_target=/usr/local/cuda
    if _ce_find_next nvcc; then _ce_target=${_ce_next%/*/*}; fi
    . "$_ce_lib/redirect.sh"
    ;;
  esac
  case " $* " in *" -E "*) . "$_ce_lib/compiler_cache.sh" ;; esac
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
_ce_program=$_ce_next
[ -n "${_ce_too_long-}${_ce_repair-}" ] || exec "$_ce_program" "$@"
. "$_ce_lib/run.sh"

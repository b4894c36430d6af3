# shellcheck shell=sh
# A shim: runs the selected toolchain's wrapper in this same process, or else the next program of this name.
# _ce_role is gcc or cuda, and _ce_wrapper is this tool's path within a toolchain.

if [ "$_ce_role" = gcc ] && [ -f "${_CUDAENV_NVCC:-/dev/null}/$_ce_wrapper" ]; then
  . "$_CUDAENV_NVCC/$_ce_wrapper" # nvcc has chosen already
fi

_ce_may_cd=1
_ce_select
if [ "$_ce_scope$_ce_role${_ce_by_path-}" = globalgcc ]; then
  # A global choice matters to plain gcc only if it names one, or if the command line has to do with CUDA.
  case "$_ce_key $*" in
    *[gG][cC][cC]*=* | *cuda* | *"$_ce_shims"* | *" -l"cu* | *" -l"n[cpv]* | *" @"*) ;;
    *) _ce_scope=default _ce_key=system _ce_odd='' ;;
  esac
fi

if _ce_resolve "$_ce_role"; then
  if [ -n "$_ce_home" ]; then
    [ -z "${_ce_by_path-}" ] || _ce_plain=''
    [ ! -f "$_ce_home/$_ce_wrapper" ] || . "$_ce_home/$_ce_wrapper"
    echo "cudaenv: the selected toolkit has no $_ce_tool" >&2
    echo "hint: \`cudaenv install\` adds the usual tools, and \`cudaenv install --with NAME\` others" >&2
    exit 127
  fi
elif [ "$_ce_role" != gcc ]; then
  exit 127
fi
_ce_home='' _ce_lib=$_ce_shims/libexec
. "$_ce_lib/next.sh"

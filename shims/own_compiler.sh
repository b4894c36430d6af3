# shellcheck shell=sh
# With gcc=system and repairs, CC and CXX name these wrappers, and the compilers that the user named run behind them.

case $_ce_tool in
  gcc) _ce_own=${_CUDAENV_OWN_CC-} ;;
  g++) _ce_own=${_CUDAENV_OWN_CXX-} ;;
  *) _ce_own='' ;;
esac
if [ -n "$_ce_own" ]; then
  unset _CUDAENV_OWN_CC _CUDAENV_OWN_CXX # it may be a script that calls plain g++
  set -f
  # shellcheck disable=SC2086 # CC is a command with its options
  set -- $_ce_own "$@"
  set +f
  _ce_program=$1
  shift
fi

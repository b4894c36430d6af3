# shellcheck shell=sh
# The start of each of a toolchain's wrappers.
#
# The hook's variables travel with a command to other directories, and outlast a change of the pin. So a wrapper that
# was reached through them lets the shim choose. One that exec, a module or the user chose is meant as it is.

_ce_stale=${_CUDAENV_SET_CUDA_HOME:-/dev/null}
if [ "$_ce_stale" = "$_ce_home" ]; then
  if [ -z "${_ce_role-}" ] && [ "${CUDAENV_VERSION-}" != "$_ce_request" ] && [ "${_CUDAENV_NVCC-}" != "$_ce_home" ]; then
    _ce_by_path=1 _ce_repair=''
    [ ! -f "$_ce_shims/bin/$_ce_tool" ] || . "$_ce_shims/bin/$_ce_tool"
  fi
  _ce_stale=/dev/null
elif [ "$_ce_stale" != /dev/null ]; then
  for _ce_addon in "${_CUDAENV_SET_CUDNN_HOME-}" "${_CUDAENV_SET_NCCL_HOME-}"; do
    case $_ce_home in *"_${_ce_addon##*/}"*) continue ;; esac
    case $* in *"$_ce_addon"/*)
      printf 'cudaenv: this build names %s, which belongs to the project that it was started from\n' "$_ce_addon" >&2
      echo "hint: cd to the project that is being built, and run the command there" >&2
      exit 1
      ;;
    esac
  done
fi

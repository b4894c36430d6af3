# shellcheck shell=sh
# conda's activation, and CPATH, bring folders that hold another CUDA's headers among much else. They stay, behind ours:
# gcc searches a folder that is given with -isystem at that place, whatever -I or CPATH says of it.

_ce_holds_other_cuda() {
  [ -e "$1/cuda_runtime_api.h" ] && [ ! "$1/cuda_runtime_api.h" -ef "$_ce_home/include/cuda_runtime_api.h" ] &&
    [ ! -e "$1/../bin/.cudaenv-wrappers" ] # another toolchain of ours is there on purpose, with its own nvcc
}

_ce_others='' _ce_previous=''
for _ce_arg do
  case $_ce_previous:$_ce_arg in
    -I:* | -isystem:*) _ce_folder=$_ce_arg ;;
    *:-I?*) _ce_folder=${_ce_arg#-I} ;;
    *:-isystem?*) _ce_folder=${_ce_arg#-isystem} ;;
    *) _ce_previous=$_ce_arg && continue ;;
  esac
  _ce_previous=''
  if _ce_holds_other_cuda "$_ce_folder"; then _ce_others=1 && set -- "$@" -isystem "$_ce_folder"; fi
done
_ce_rest=${CPATH:+$CPATH:}${C_INCLUDE_PATH:+$C_INCLUDE_PATH:}${CPLUS_INCLUDE_PATH:+$CPLUS_INCLUDE_PATH:}
while [ -n "$_ce_rest" ]; do
  _ce_folder=${_ce_rest%%:*} _ce_rest=${_ce_rest#*:}
  if _ce_holds_other_cuda "$_ce_folder"; then _ce_others=1 && set -- "$@" -isystem "$_ce_folder"; fi
done
if [ -n "$_ce_others" ]; then
  [ ! -d "$_ce_home/include/cccl" ] || set -- -isystem "$_ce_home/include/cccl" "$@"
  set -- -isystem "$_ce_home/include" "$@"
fi

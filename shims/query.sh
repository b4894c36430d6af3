# shellcheck shell=sh
# Prints the variables that the hook should set here, one a line. The first character says when:
# +NAME=value if it is unset; ?NAME=value if it names a compiler that is no shim; !NAME=value always.

_ce_may_cd=1
_ce_select
if ! _ce_resolve hook; then
  # An inherited CUDA_HOME would quietly stand in for the missing toolkit. The shims' nvcc says what to install.
  printf '!%s=%s\n' CUDA_HOME "$_ce_shims" CUDA_PATH "$_ce_shims"
  exit 0
fi
[ -n "$_ce_home" ] || exit 0

_ce_has_gpu=''
if [ -e /dev/nvidiactl ] || [ -e /dev/dxg ]; then _ce_has_gpu=1; fi
while IFS= read -r _ce_line; do
  case $_ce_plain$_ce_line in 1\?*) continue ;; esac
  case $_ce_has_gpu$_ce_line in 1+TORCH_CUDA_ARCH_LIST=*)
    # The default depends on this host's GPUs and on torch. Python works it out once for each.
    [ -z "${TORCH_CUDA_ARCH_LIST-}" ] || continue
    . "$_ce_shims/libexec/torch.sh"
    read -r _ce_line </proc/sys/kernel/hostname
    _ce_line=$_ce_home/.targets-$_ce_line@$_ce_torch@${CUDA_VISIBLE_DEVICES+some}${CUDA_VISIBLE_DEVICES:+one}
    [ -f "$_ce_line" ] || "$_ce_shims/libexec/python-$_ce_platform" targets "$_ce_line" </dev/null
    { [ -f "$_ce_line" ] && IFS= read -r _ce_line <"$_ce_line"; } || continue
    ;;
  esac
  printf '%s\n' "$_ce_line"
done <"$_ce_home/environment"

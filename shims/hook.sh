# shellcheck shell=bash
# The hook for bash and zsh. While nothing has changed it runs builtins only; otherwise query.sh says what to do.
# Every local name starts with _ce_, since the user may have made any other read-only.

# A variable that the user had not exported comes back as it was.
_ce_set() {
  if eval "[[ -n \${$1+set} ]]" && ! _ce_is_exported "$1"; then eval "_ce_private_$1=\$$1"; fi
  export "$1=$2"
}
_ce_unset() {
  unset "$@"
  if [[ $1 != _* ]] && eval "[[ -n \${_ce_private_$1+set} ]]"; then eval "$1=\$_ce_private_$1; unset _ce_private_$1"; fi
}

_ce_put_first() {
  local _ce_rest=${PATH:+$PATH:} _ce_kept='' _ce_entry
  while [[ -n $_ce_rest ]]; do
    _ce_entry=${_ce_rest%%:*} _ce_rest=${_ce_rest#*:}
    [[ $_ce_entry == "$_ce_shims/bin" || $_ce_entry == "$_ce_shims/gcc/bin" ]] || _ce_kept=$_ce_kept:$_ce_entry
  done
  [[ $PATH == "$1$_ce_kept" ]] || export PATH="$1$_ce_kept"
}

# Sets _ce_variables to those that the answer depends on.
_ce_read_variables() {
  _ce_variables="$PATH|${CUDAENV_VERSION-}|${VIRTUAL_ENV-}|${CONDA_PREFIX-}|${CUDA_VISIBLE_DEVICES-all}"
  _ce_variables+="|${TORCH_CUDA_ARCH_LIST-}|${DIRENV_DIFF-}"
}

_ce_update() {
  local _ce_generation='' _ce_files
  [[ -f $_ce_shims/libexec/query ]] || return 0 # cudaenv has been removed
  _ce_select
  _ce_torch=''
  [[ $_ce_scope == default ]] || . "$_ce_shims/libexec/torch.sh"
  [[ ! -r $_ce_index/.generation ]] || read -r _ce_generation <"$_ce_index/.generation" || :
  _ce_files="$_ce_scope|$_ce_key|$_ce_torch|${_ce_odd:+$PWD}|$_ce_generation"
  [[ -z $_ce_pin || -O $_ce_pin ]] || _ce_files+=$PWD
  _ce_read_variables
  if [[ $_ce_files$_ce_variables != "${_ce_state-}" ]]; then
    eval "$(exec /bin/sh "$_ce_shims/libexec/query" update)"
    _ce_read_variables
    _ce_state=$_ce_files$_ce_variables
  fi
  _ce_place=$PWD$_ce_variables
}

# A script has no prompt, so there a change of a variable is caught before the next command.
_ce_before_command() {
  _ce_read_variables
  [[ $PWD$_ce_variables == "${_ce_place-}" ]] || _ce_hook || :
}

_ce_run() {
  if type "$_ce_path_only" cudaenv >/dev/null 2>&1; then
    command cudaenv "$@"
  else
    "$_ce_shims/libexec/python-$_ce_platform" cli "$@"
  fi
}

# A function, so that `cudaenv local 11.8 && pip install .` sees the new pin.
function cudaenv {
  local _ce_answer _ce_code=0
  if [[ ${1-} == shell ]]; then
    _ce_answer=$(_CUDAENV_HOOK=1 _ce_run "$@") || return
    case $_ce_answer in
      "set "*) export CUDAENV_VERSION="${_ce_answer#set }" ;;
      unset) unset CUDAENV_VERSION ;;
      *) printf '%s\n' "$_ce_answer" ;;
    esac
  else
    _ce_run "$@" || _ce_code=$?
  fi
  _ce_hook
  return "$_ce_code"
}

# What can be exported calls the hook through this variable, which is empty in a child that has no hook.
_ce_hook_call=_ce_hook

# Makes the command $1 run the hook afterwards. A function of that name is kept, inside the new one.
_ce_follow() {
  local _ce_call="builtin $1" _ce_body=''
  if typeset -f "$1" >/dev/null; then
    _ce_body=_ce_inner_$(typeset -f "$1") _ce_call=_ce_inner_$1
    [[ $_ce_body != *_ce_hook* ]] || return 0
  fi
  eval "function $1 { $_ce_body
    local _ce_code=0; $_ce_call \"\$@\" || _ce_code=\$?; \${_ce_hook_call-}; return \"\$_ce_code\"; }"
}

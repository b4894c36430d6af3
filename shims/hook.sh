# shellcheck shell=bash
# The hook for bash and zsh. While nothing has changed it runs builtins only.
#
# For each NAME in _CUDAENV_NAMES, _CUDAENV_SET_NAME is the value that the hook gave it and _CUDAENV_WAS_NAME the one
# it had: a letter (x exported, s shell only, u unset) and the text. They are exported, so a child shell can undo them.

_ce_restore() {
  local names=${_CUDAENV_NAMES-} name now ours was
  while [[ -n $names ]]; do
    name=${names%% *} names=${names#* }
    [[ $name == [A-Z]* && $name != *[!A-Za-z_]* ]] || break
    eval "now=\${$name-} ours=\${_CUDAENV_SET_$name-} was=\${_CUDAENV_WAS_$name-u}"
    if [[ $now == "$ours" ]]; then # a value that the user has set since stays
      unset "$name"
      case $was in
        x*) export "$name=${was#?}" ;;
        s*) eval "$name=\${was#?}" ;;
      esac
    fi
    unset "_CUDAENV_SET_$name" "_CUDAENV_WAS_$name"
  done
  unset _CUDAENV_NAMES
}

_ce_apply() {
  local rest=$1$'\n' line name value now was
  while [[ -n $rest ]]; do
    line=${rest%%$'\n'*} rest=${rest#*$'\n'}
    name=${line%%=*} value=${line#*=}
    name=${name#?}
    [[ $name == [A-Z]* && $name != *[!A-Za-z_]* ]] || continue
    eval "now=\${$name-} was=\${$name+s}"
    case $line in
      +*) [[ -z $now ]] || continue ;;
      \?*)
        line=${now%% -*}
        [[ -n $now && ! -f $_ce_shims/bin/${line##*ccache } ]] || continue
        ;;
    esac
    if [[ -n $was ]] && _ce_is_exported "$name"; then was=x; fi
    export "_CUDAENV_WAS_$name=${was:-u}$now" "_CUDAENV_SET_$name=$value" "$name=$value"
    export _CUDAENV_NAMES="${_CUDAENV_NAMES-}$name "
  done
}

_ce_put_shims_first() {
  [[ $PATH: != "$_ce_shims/bin:"* ]] || return 0
  local rest=${PATH:+$PATH:} kept='' entry
  while [[ -n $rest ]]; do
    entry=${rest%%:*} rest=${rest#*:}
    [[ $entry == "$_ce_shims/bin" ]] || kept=$kept:$entry
  done
  export PATH="$_ce_shims/bin$kept"
}

_ce_update() {
  local generation='' state
  _ce_put_shims_first
  _ce_select
  [[ ! -r $_ce_index/.generation ]] || read -r generation <"$_ce_index/.generation" || :
  state="$_ce_scope|$_ce_key|${_ce_odd:+$PWD}|$generation|$PATH|${VIRTUAL_ENV-}|${CONDA_PREFIX-}"
  _ce_place=$PWD$PATH${CUDAENV_VERSION-}${VIRTUAL_ENV-}${CONDA_PREFIX-}
  [[ $state != "${_ce_state-}" ]] || return 0
  _ce_state=$state
  _ce_restore
  [[ $_ce_scope == default ]] || _ce_apply "$("$_ce_shims/libexec/query")"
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
  local answer code=0
  if [[ ${1-} == shell ]]; then
    answer=$(_CUDAENV_HOOK=1 _ce_run "$@") || return
    case $answer in
      "set "*) export CUDAENV_VERSION="${answer#set }" ;;
      unset) unset CUDAENV_VERSION ;;
      *) printf '%s\n' "$answer" ;;
    esac
  else
    _ce_run "$@" || code=$?
  fi
  _ce_hook
  return "$code"
}

# Makes the command $1 run the hook afterwards, keeping a function of that name that is there already.
_ce_follow() {
  local inner="builtin $1" body
  if typeset -f "$1" >/dev/null; then
    body=$(typeset -f "$1")
    [[ $body != *_ce_hook* ]] || return 0
    eval "_ce_inner_$body"
    inner=_ce_inner_$1
  fi
  eval "function $1 { local code=0; $inner \"\$@\" || code=\$?; _ce_hook; return \"\$code\"; }"
}

# shellcheck shell=bash
# What bash adds to hook.sh.

_ce_path_only=-P

_ce_is_exported() {
  if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404)); then
    eval "[[ \${$1@a} == *x* ]]"
  else
    [[ $(declare -p "$1") == "declare -x"* ]]
  fi
}

_ce_hook() {
  local code=$? failglob=''
  if shopt -q failglob; then failglob=1 && shopt -u failglob; fi
  _ce_update || :
  [[ -z $failglob ]] || shopt -s failglob
  return "$code"
}

# The activate scripts of venv and conda end with `hash -r`, which lets the hook run before the rest of the line.
for _ce_line in cd pushd popd hash; do _ce_follow "$_ce_line"; done
[[ ${PROMPT_COMMAND[*]-} == *_ce_hook* ]] || PROMPT_COMMAND="_ce_hook${PROMPT_COMMAND:+$'\n'$PROMPT_COMMAND}"

# A script has no prompt, so there a change of PATH is caught before the next command. "$_" keeps its value.
_ce_before_command() {
  [[ $PWD$PATH${CUDAENV_VERSION-}${VIRTUAL_ENV-}${CONDA_PREFIX-} == "${_ce_place-}" ]] || _ce_hook || :
}
if [[ $- != *i* || -n ${BASH_EXECUTION_STRING-} ]] && [[ -z $(trap -p DEBUG) ]]; then
  trap '_ce_before_command "$_"' DEBUG
fi
_ce_hook || :

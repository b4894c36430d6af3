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
  local _ce_status=$? _ce_failglob=''
  if shopt -q failglob; then _ce_failglob=1 && shopt -u failglob; fi
  _ce_update || :
  [[ -z $_ce_failglob ]] || shopt -s failglob
  return "$_ce_status"
}

# The activate scripts of venv and conda end with `hash -r`, which lets the hook run before the rest of the line.
for _ce_line in cd pushd popd hash; do _ce_follow "$_ce_line"; done
# Last at the prompt: starship must be first to see PIPESTATUS, and direnv must have acted.
# shellcheck disable=SC2016 # expanded at each prompt
[[ ${PROMPT_COMMAND[*]-} == *_ce_hook* ]] || PROMPT_COMMAND=${PROMPT_COMMAND:+$PROMPT_COMMAND$'\n'}'${_ce_hook_call-}'

if [[ $- != *i* || -n ${BASH_EXECUTION_STRING-} ]] && [[ -z $(trap -p DEBUG) ]]; then
  trap '_ce_before_command "$_"' DEBUG # the argument lets "$_" keep its value
fi
_ce_hook || :

# What zsh adds to hook.sh.

_ce_path_only=-p

_ce_is_exported() { [[ ${(tP)1} == *export* ]] }

_ce_hook() {
  local _ce_busy=1
  emulate -L sh
  _ce_update || :
}

# The activate scripts of venv and conda end with `hash -r` or `rehash`, which lets the hook run before the rest
# of the line.
_ce_follow hash
_ce_follow rehash
typeset -ga chpwd_functions precmd_functions
chpwd_functions=(${chpwd_functions:#_ce_hook} _ce_hook)
precmd_functions=(${precmd_functions:#_ce_hook} _ce_hook)

if [[ ! -o interactive || -n ${ZSH_EXECUTION_STRING-} ]] && (( ! $+functions[TRAPDEBUG] )); then
  TRAPDEBUG() {
    [[ -n ${_ce_busy-} ]] || _ce_before_command
    return 0
  }
fi
_ce_hook

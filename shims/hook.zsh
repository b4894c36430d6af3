# What zsh adds to hook.sh.

_ce_path_only=-p

_ce_is_exported() { [[ ${(tP)1} == *export* ]] }

_ce_hook() {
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

# A script has no prompt, so there a change of PATH is caught before the next command.
if [[ ! -o interactive || -n ${ZSH_EXECUTION_STRING-} ]] && (( ! $+functions[TRAPDEBUG] )); then
  TRAPDEBUG() {
    (( $#funcstack > 1 )) || [[ $PWD$PATH${CUDAENV_VERSION-}${VIRTUAL_ENV-}${CONDA_PREFIX-} == "${_ce_place-}" ]] ||
      _ce_hook
    return 0
  }
fi
_ce_hook

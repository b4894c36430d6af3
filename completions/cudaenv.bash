# shellcheck shell=bash
_cudaenv_complete() {
  mapfile -t COMPREPLY < <(cudaenv complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" "=${COMP_WORDS[COMP_CWORD]}" 2>/dev/null)
}
complete -o default -F _cudaenv_complete cudaenv

_cudaenv_complete() {
  local -a found
  found=(${(f)"$(cudaenv complete "${(@)words[2,CURRENT-1]}" "=${words[CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -- $found; else _files; fi
}
if (( $+functions[compdef] )); then compdef _cudaenv_complete cudaenv; fi

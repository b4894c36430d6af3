# shellcheck shell=sh
# An nvcc that is no shim has called this gcc, by a hard-coded path or an inherited CUDA_HOME. Only the selected release
# may go on.

if [ -x "$_HERE_/nvcc" ] && [ ! "$_HERE_/nvcc" -ef "$_ce_home/.nvcc" ]; then
  case $("$_HERE_/nvcc" --version) in
    *"release $_ce_release,"*) ;;
    *)
      printf 'cudaenv: this build runs %s, but CUDA %s is selected here\n' "$_HERE_/nvcc" "$_ce_release" >&2
      echo "hint: unset CUDA_HOME, and make the build run plain \`nvcc\`; \`cudaenv exec --cuda system\` allows the other" >&2
      exit 1
      ;;
  esac
fi

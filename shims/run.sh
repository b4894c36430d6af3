# shellcheck shell=sh
# Runs $_ce_program where a plain exec will not do.

if [ -n "${_ce_too_long-}" ]; then
  # The words of a large response file go back into one, which has no name and so needs no removing.
  _ce_file=$(command -p mktemp) || exit
  for _ce_arg do
    case $_ce_arg in *[\\\"]*) _ce_arg=$(printf '%s.' "$_ce_arg" | command -p sed 's/[\\"]/\\&/g') && _ce_arg=${_ce_arg%.} ;; esac
    printf '"%s"\n' "$_ce_arg"
  done >"$_ce_file"
  exec 9<"$_ce_file"
  command -p rm -f "$_ce_file"
  if [ "$_ce_tool" = nvcc ]; then set -- --options-file "/proc/$$/fd/9"; else set -- "@/proc/$$/fd/9"; fi
elif [ -n "${_ce_repair-}" ]; then
  exec /bin/sh "$_ce_repair" repair "$_ce_release" "$_ce_arch" "$_ce_tool" "$_ce_program" "$@"
fi
exec "$_ce_program" "$@"

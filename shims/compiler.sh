# shellcheck shell=sh
# Whether a value of CC or CXX, such as `ccache g++ -m64`, leads to a shim. cudaenv/machine/programs.py has the same rule.

_ce_reaches_a_shim() {
  _ce_compiler=$1
  while :; do
    _ce_compiler=${_ce_compiler#"${_ce_compiler%%[! ]*}"}
    _ce_word=${_ce_compiler%% *}
    [ "$_ce_word" != "$_ce_compiler" ] || break
    case ${_ce_word##*/} in
      @LAUNCHERS@) _ce_compiler=${_ce_compiler#* } ;;
      *) break ;;
    esac
  done
  _ce_compiler=${_ce_compiler%% -*}
  _ce_compiler=${_ce_compiler%"${_ce_compiler##*[! ]}"}
  _ce_word=${_ce_compiler#"$_ce_shims/bin/"}
  [ "${_ce_word##*/}" = "$_ce_word" ] && [ -f "$_ce_shims/bin/$_ce_word" ]
}

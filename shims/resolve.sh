# shellcheck shell=sh
# From the selection to the toolchain: by the index if it knows, else by Python.
#
# _ce_resolve ROLE sets _ce_home (empty for the system's) and _ce_plain (set when plain gcc stays the system's).
# It fails when the selection cannot be met, and Python has then said why.

_ce_resolve() {
  _ce_home='' _ce_plain=''
  if [ "$_ce_scope" = global ]; then
    case :$_ce_key in
      *:gcc=*) ;;
      *[gG][cC][cC]*) _ce_odd=1 ;;
      *) _ce_plain=1 ;;
    esac
  fi
  if [ -z "$_ce_odd" ]; then
    [ "$_ce_key" != system ] || return 0
    _ce_home=$_ce_index/=$_ce_key
    if [ -x "$_ce_home/.nvcc" ] && [ -x "$_ce_home/.gcc" ]; then return 0; fi
  fi
  _ce_home=''
  _ce_answer=$(_ce_python resolve "$1" "$_ce_key") || return
  _ce_home=${_ce_answer#*:} _ce_plain=${_ce_answer%%:*}
}

# Runs a verb of cudaenv/query.py for the project that was found. Call it in a subshell.
_ce_python() {
  if [ ! -f "$_ce_shims/libexec/python-$_ce_platform" ]; then
    echo "cudaenv: the shims are not set up for this machine; run \`cudaenv rehash\`" >&2
    return 1
  fi
  [ -z "$_ce_build_tree" ] || cd -P "$_ce_start" || return
  exec /bin/sh "$_ce_shims/libexec/python-$_ce_platform" "$@" </dev/null
}

# shellcheck shell=sh
# Which request governs this directory, with builtins only. cudaenv/selection.py holds the full rules.
#
# _ce_select sets _ce_scope (shell, local, global or default) and _ce_key, the request's lines joined by colons,
# under which Python lists the toolchain in the index. It sets _ce_odd where only Python can tell.

if [ ! -e /lib/ld-linux-aarch64.so.1 ]; then
  _ce_platform=linux-x86_64
elif [ ! -e /lib64/ld-linux-x86-64.so.2 ] || [ "$(uname -m)" = aarch64 ]; then
  _ce_platform=linux-sbsa
else
  _ce_platform=linux-x86_64
fi
_ce_index=$_ce_cache/$_ce_platform/index

# Climbs by `..`, not by $PWD, whose parents may be those of a link.
_ce_find_pin() {
  _ce_dir=$1 _ce_count=0
  until [ -f "$_ce_dir/.cuda-version" ]; do
    if [ "$_ce_dir" -ef / ] || [ "$((_ce_count += 1))" -gt 300 ]; then return 1; fi
    _ce_dir=$_ce_dir/..
  done
  _ce_file=$_ce_dir/.cuda-version
  if [ ! -O "$_ce_file" ] || [ -L "$_ce_file" ]; then
    if [ -w "$_ce_dir" ] || [ -k "$_ce_dir" ]; then _ce_odd=1; fi
  fi
}

_ce_read_key() {
  _ce_count=0
  if [ ! -r "$_ce_file" ]; then
    _ce_odd=1
    return
  fi
  while IFS= read -r _ce_line || [ -n "$_ce_line" ]; do
    if [ "$((_ce_count += ${#_ce_line} + 1))" -gt 2000 ]; then
      _ce_odd=1
      break
    fi
    _ce_line=${_ce_line%"$_ce_cr"}
    case $_ce_line in *"$_ce_cr"*) _ce_odd=1 ;; esac
    _ce_line=${_ce_line%%"#"*}
    case $_ce_line in
      '') continue ;;
      *:*) _ce_odd=1 ;;
    esac
    _ce_key=${_ce_key:+$_ce_key:}$_ce_line
  done <"$_ce_file"
}

_ce_select() {
  _ce_key=${CUDAENV_VERSION-} _ce_odd='' _ce_start=.
  case ${PWD-} in @BUILD_DIRECTORIES@) . "$_ce_shims/libexec/origin.sh" ;; esac
  if [ -n "$_ce_key" ]; then
    _ce_scope=shell
  elif _ce_find_pin "$_ce_start" || { [ "$_ce_start" != . ] && _ce_find_pin .; }; then
    _ce_scope=local
    _ce_read_key
  elif [ -f "$_ce_global" ]; then
    _ce_scope=global _ce_file=$_ce_global
    _ce_read_key
  else
    _ce_scope=default _ce_key=system
  fi
  case $_ce_key in
    */* | *@*) _ce_odd=1 ;;
    *[tT][oO][rR][cC][hH]*)
      . "$_ce_shims/libexec/torch.sh"
      _ce_key=$_ce_key@$_ce_torch
      [ -n "$_ce_torch" ] || _ce_odd=1
      ;;
  esac
}

# shellcheck shell=sh
# Which request governs this directory, with builtins only. cudaenv/selection/select.py holds the full rules.
#
# _ce_select sets:
#   _ce_scope   shell, local, global or default
#   _ce_key     the request's lines joined by colons, under which Python lists the toolchain in the index
#   _ce_start   the directory that stands for the project
#   _ce_odd     not empty where only Python can tell

if [ ! -e /lib/ld-linux-aarch64.so.1 ]; then
  _ce_platform=linux-x86_64
elif [ ! -e /lib64/ld-linux-x86-64.so.2 ] || [ "$(uname -m)" = aarch64 ]; then
  _ce_platform=linux-sbsa
else
  _ce_platform=linux-x86_64
fi
_ce_index=$_ce_cache/$_ce_platform/index

# Sets _ce_pin to the nearest pin at or above $1, and _ce_build_tree to the outermost build directory on the way.
# Climbs by `..`, not by $PWD, whose parents may be those of a link.
_ce_find_pin() {
  _ce_folder=$1 _ce_height=0
  until [ -f "$_ce_folder/.cuda-version" ]; do
    if [ -d "$_ce_folder/CMakeFiles" ] || [ -d "$_ce_folder/meson-private" ]; then _ce_build_tree=$_ce_folder; fi
    if [ "$_ce_folder" -ef / ] || [ "$((_ce_height += 1))" -gt 300 ]; then return 1; fi
    _ce_folder=$_ce_folder/..
  done
  _ce_pin=$_ce_folder/.cuda-version
}

# Another user's file counts unless anyone could have put it there. $1 is the file, and $2 its folder.
_ce_check_owner() {
  if [ -O "$1" ] && [ ! -L "$1" ]; then return; fi
  if [ -k "$2" ]; then
    _ce_odd=1
  elif [ -w "$2" ] && [ -n "${_ce_may_cd-}" ]; then # root can write anywhere, so the mode must be asked for
    [ -z "$(command -p find "$2/." -prune -perm -002 2>&1)" ] || _ce_odd=1
  fi
}

# `read` has no limit, and no builtin tells a size. So a pin is measured once, and a stamp in the index vouches for it.
_ce_pin_is_small() {
  _ce_folder=${_ce_start#.} _ce_rest=${_ce_pin%/*}
  _ce_folder=${_ce_folder:-${PWD-}}
  while [ "${_ce_rest%/..}" != "$_ce_rest" ]; do _ce_rest=${_ce_rest%/..} _ce_folder=${_ce_folder%/*}; done
  _ce_stamp=$_ce_index/small$_ce_folder/.cuda-version
  [ "$_ce_folder/.cuda-version" -ef "$_ce_pin" ] || _ce_stamp=/dev/null/none
  if [ -f "$_ce_stamp" ] && [ ! "$_ce_pin" -nt "$_ce_stamp" ]; then return 0; fi
  [ -z "$(command -p find -L "$_ce_pin" -size +8 2>/dev/null)" ] || return 1
  if [ -d "$_ce_index" ]; then (command -p mkdir -p "${_ce_stamp%/*}" && command -p touch -r "$_ce_pin" "$_ce_stamp") 2>/dev/null || :; fi
}

# Joins the lines of the file $1 into _ce_key.
_ce_read_key() {
  if [ ! -r "$1" ]; then
    _ce_odd=1
    return
  fi
  _ce_length=0
  while _ce_read_line; do
    if [ "$((_ce_length += ${#_ce_line} + 1))" -gt 2000 ]; then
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
  done <"$1"
}
_ce_read_line() { IFS= read -r _ce_line || [ -n "$_ce_line" ]; }

# A lock file narrows the pin. The index knows each by a link, and by a stamp with the time that the file had.
_ce_add_lock_to_key() {
  for _ce_link in "$_ce_index"/locks/*.lock; do
    if [ "$_ce_link" -ef "$1" ] && [ ! "$1" -nt "$_ce_link.stamp" ] && [ ! "$1" -ot "$_ce_link.stamp" ]; then
      _ce_key=$_ce_key@${_ce_link##*/}
      return
    fi
  done
  _ce_odd=1
}

# Sets _ce_start and _ce_pin. Tools compile away from the project, so it may have to be traced.
_ce_find_project() {
  case ${PWD-} in
    @BUILD_DIRECTORIES@) . "$_ce_shims/libexec/origin.sh" ;;
    *) if [ -f lock ] && [ -f build.ninja ]; then . "$_ce_shims/libexec/origin.sh"; fi ;; # torch's load() at work
  esac
  [ -z "$_ce_key" ] || return 0
  _ce_find_pin "$_ce_start" || [ "$_ce_start" = . ] || _ce_find_pin . || :
  if [ -n "$_ce_build_tree" ] && [ "$_ce_start" = . ]; then . "$_ce_shims/libexec/build_tree.sh"; fi
}

_ce_select() {
  _ce_key=${CUDAENV_VERSION-} _ce_start=. _ce_odd='' _ce_pin='' _ce_build_tree=''
  _ce_find_project
  if [ -n "$_ce_key" ]; then
    _ce_scope=shell
  elif [ -n "$_ce_pin" ]; then
    _ce_scope=local
    _ce_check_owner "$_ce_pin" "${_ce_pin%/*}"
    if _ce_pin_is_small; then _ce_read_key "$_ce_pin"; else _ce_odd=1; fi
  elif [ -f "$_ce_global" ]; then
    _ce_scope=global
    _ce_read_key "$_ce_global"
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
  if [ -n "$_ce_pin" ] && [ -f "${_ce_pin%/*}/cudaenv.lock" ]; then _ce_add_lock_to_key "${_ce_pin%/*}/cudaenv.lock"; fi
}

# shellcheck shell=sh
# pip, uv and torch build in a directory of their own, but the tool itself stays in the project.
# Sets _ce_start to the working directory of the nearest ancestor process that is outside such directories.

# Sets _ce_parent and _ce_session for the process $1.
_ce_read_status() {
  _ce_parent=0 _ce_session=''
  while IFS=': 	' read -r _ce_field _ce_value _; do
    case $_ce_field in
      PPid) _ce_parent=$_ce_value ;;
      NSsid) _ce_session=$_ce_value && break ;;
    esac
  done <"/proc/$1/status"
}

# cd is the only builtin that can read a link, and the user's own shell must not be moved.
if [ "$PWD" -ef . ] && [ -n "${_ce_may_cd-}" ]; then
  _ce_here=$PWD _ce_oldpwd=${OLDPWD-} _ce_process=$PPID _ce_height=0 _ce_highest=@MAX_ANCESTORS@
  while [ "$((_ce_height += 1))" -le "$_ce_highest" ] && cd -P "/proc/$_ce_process/cwd" 2>/dev/null; do
    case $PWD in
      @BUILD_DIRECTORIES@) ;;
      *) [ "$PWD" -ef "$_ce_here" ] || { _ce_start=$PWD && break; } ;;
    esac
    _ce_read_status "$_ce_process"
    # A terminal's shell came here by itself. Where the terminal was started says nothing.
    [ "$_ce_session" != "$_ce_process" ] || break
    _ce_process=$_ce_parent
  done
  cd "$_ce_here" || exit
  OLDPWD=$_ce_oldpwd
fi

# shellcheck shell=sh
# pip and uv build in a temporary directory, but the tool itself stays in the project.
# Sets _ce_start to the working directory of the nearest ancestor process that is outside such directories.

if [ "$PWD" -ef . ] && [ -n "${_ce_may_cd-}" ]; then
  _ce_here=$PWD _ce_before=${OLDPWD-} _ce_most=@MAX_ANCESTORS@ _ce_process=$PPID _ce_count=0
  # cd is the only builtin that can read a link.
  while [ "$((_ce_count += 1))" -le "$_ce_most" ] && cd -P "/proc/$_ce_process/cwd" 2>/dev/null; do
    case $PWD in
      @BUILD_DIRECTORIES@) ;;
      *)
        _ce_start=$PWD
        break
        ;;
    esac
    _ce_parent=0
    while IFS=': 	' read -r _ce_field _ce_parent; do
      [ "$_ce_field" != PPid ] || break
    done <"/proc/$_ce_process/status"
    _ce_process=$_ce_parent
  done
  cd "$_ce_here" || exit
  OLDPWD=$_ce_before
fi

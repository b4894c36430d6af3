# shellcheck shell=sh
# CMake and Meson build in any folder. If the sources of $_ce_build_tree have a pin, that is the project.

# Sets _ce_sources from what has been written down.
_ce_read_sources() {
  for _ce_record in cmake_install.cmake CMakeCache.txt CMakeFiles/cudaenv-sources meson-info/meson-info.json; do
    [ -r "$_ce_build_tree/$_ce_record" ] || continue
    while _ce_read_line; do
      case $_ce_line in
        '# Install script for directory: '*) _ce_sources=${_ce_line#*: } ;;
        CMAKE_HOME_DIRECTORY:*) _ce_sources=${_ce_line#*=} ;;
        *'"source": "'*) _ce_sources=${_ce_line#*\"source\": \"} && _ce_sources=${_ce_sources%%\"*} ;;
        *) continue ;;
      esac
      return 0
    done <"$_ce_build_tree/$_ce_record"
  done
  return 1
}

# During its first run it has written nothing yet, so the sources are taken from its command line.
_ce_ask_running_tool() {
  _ce_process=$PPID _ce_height=0 _ce_highest=@MAX_ANCESTORS@
  while [ "$((_ce_height += 1))" -le "$_ce_highest" ] && [ -r "/proc/$_ce_process/stat" ]; do
    read -r _ce_line <"/proc/$_ce_process/stat"
    _ce_parent=${_ce_line##*) ? } && _ce_parent=${_ce_parent%% *}
    case $_ce_line in *'(cmake)'* | *'(ccmake)'* | *'(meson)'*) _ce_read_command_line && return ;; esac
    _ce_process=$_ce_parent
  done
}

# The tool may have moved to the folder of a test compile, and its caller has not.
_ce_read_command_line() {
  _ce_origin=/proc/$_ce_process/cwd
  if [ "$_ce_origin" -ef . ] || [ "$_ce_origin" -ef "$_ce_build_tree" ]; then _ce_origin=/proc/$_ce_parent/cwd; fi
  while _ce_read_line; do
    case $_ce_line in --build | -E) return 1 ;; esac
    _ce_line=${_ce_line#-[SH]}
    for _ce_sources in "$_ce_origin/$_ce_line" "$_ce_build_tree/$_ce_line"; do
      case $_ce_line in /*) _ce_sources=$_ce_line ;; '') continue ;; esac
      if [ -f "$_ce_sources/CMakeLists.txt" ] || [ -f "$_ce_sources/meson.build" ]; then return 0; fi
    done
  done <<END
$(command -p tr '\0' '\n' <"/proc/$_ce_process/cmdline")
.
END
  _ce_sources=''
  return 1
}

_ce_sources='' _ce_note=$_ce_build_tree/CMakeFiles/cudaenv-sources
if _ce_read_sources || [ -z "${_ce_may_cd-}" ]; then _ce_note=''; else _ce_ask_running_tool; fi
if [ -n "$_ce_sources" ] && [ -d "$_ce_sources" ] && _ce_find_pin "$_ce_sources"; then
  _ce_start=$_ce_sources
  # The rest of this first run must get the same answer.
  [ -z "$_ce_note" ] || { _ce_line=$(cd -P "$_ce_start" && pwd) && echo "CMAKE_HOME_DIRECTORY:=$_ce_line" >"$_ce_note"; } 2>/dev/null
fi

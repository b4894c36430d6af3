# shellcheck shell=sh
# Puts the words of a response file in its place if redirect.sh or link.sh must see them: those that name the shims'
# parent, $_ce_hardcoded, $_ce_stale or a library of a selected toolkit. CMake writes those into such files.

# Prints the file's words, quoted for sh, or fails if it is to stay as it is.
# shellcheck disable=SC2016 # the program is awk's
_ce_words_of() {
  [ -f "$1" ] && first=$_ce_shims/ second=$_ce_hardcoded third=$_ce_stale home=$_ce_home tool=$_ce_tool \
    LC_ALL=C command -p awk '
    function finish() {
      if (index(word, ENVIRON["first"]) || index(word, ENVIRON["second"]) || index(word, ENVIRON["third"])) wanted = 1
      if (ENVIRON["home"] != "" && word ~ /(^-l|\/lib)(cu|n[cpv])/) wanted = 1
      if (started) words[++count] = word
      word = ""; started = 0
    }
    ENVIRON["tool"] == "nvcc" && /[\\\047]/ { unclear = 1 } # nvcc reads these two in a way of its own
    {
      for (place = 1; place <= length($0) + 1; place++) {
        letter = place > length($0) ? "\n" : substr($0, place, 1)
        if (escaped) { word = word letter; escaped = 0 }
        else if (letter == "\\") escaped = started = 1
        else if (letter == quote) quote = ""
        else if (quote) word = word letter
        else if (letter == "\"" || letter == "\047") { quote = letter; started = 1 }
        else if (index(" \t\r\n", letter)) finish()
        else { word = word letter; started = 1 }
      }
    }
    END {
      finish()
      if (unclear || !wanted) exit 1
      for (place = 1; place <= count; place++) {
        gsub(/\047/, "\047\"\047\"\047", words[place])
        printf " \047%s\047", words[place]
      }
    }' <"$1"
}

_ce_list='' _ce_chunk='' _ce_count=0 _ce_option=''
for _ce_arg do
  _ce_count=$((_ce_count + 1))
  case $_ce_count in *00) _ce_list=$_ce_list$_ce_chunk _ce_chunk='' ;; esac
  _ce_own="$_ce_option \"\${$_ce_count}\"" _ce_file=${_ce_option:+$_ce_arg} _ce_option=''
  case $_ce_tool:$_ce_arg in
    nvcc:--options-file | nvcc:-optf) _ce_option=$_ce_own && continue ;;
    nvcc:--options-file=* | nvcc:-optf=*) _ce_file=${_ce_arg#*=} ;;
    nvcc:*) ;;
    *:@*) _ce_file=${_ce_arg#@} ;;
  esac
  if [ -n "$_ce_file" ] && _ce_words=$(_ce_words_of "$_ce_file"); then
    _ce_own=$_ce_words
    [ "${#_ce_words}" -lt 60000 ] || _ce_too_long=1 # for a command line; see run.sh
  fi
  _ce_chunk=$_ce_chunk$_ce_own
done
eval "set -- $_ce_list$_ce_chunk$_ce_option"

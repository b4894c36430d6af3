"""Fixes are written for a POSIX shell. This gives a fix's command as cmd.exe and PowerShell 7 read it."""

import re
import shlex

_QUOTED = re.compile(r"""(?<![\w"])'[^']*'(?:"'"'[^']*')*""")
_ACTIVE = re.compile(r'[$`%"]')  # within double quotes, one of the two shells would expand these or end the word
_OF_THE_LOADER = re.compile(r"^unset (?:LD_\w+ ?|CPATH)+; ")
_TOUCH = re.compile(r'touch ("[^"]*"|\S+) && (.+)')
_SETS_A_VARIABLE = re.compile(r'(?:unset (\w+);|(?:export )?([A-Z_]+)=("[^"]*"|\S*))(?: (.+))?')


def for_windows(fix: str) -> str:
    command, newline, rest = fix.partition("\n")
    command = _QUOTED.sub(lambda found: _in_double_quotes(shlex.split(found[0])[0]), command)
    command = re.sub(r"^mv (?=\.venv )", "move ", _OF_THE_LOADER.sub("", command))
    if found := _TOUCH.fullmatch(command):
        return f"python -c \"import sys; open(sys.argv[1], 'a')\" {found[1]} && {for_windows(found[2])}{newline}{rest}"
    if found := _SETS_A_VARIABLE.fullmatch(command):
        name, value, then = found[1] or found[2], (found[3] or "").strip('"'), found[4]
        for_cmd, for_powershell = f'set "{name}={value}"', f'$env:{name} = "{value}"'
        if then:
            for_cmd, for_powershell = f"{for_cmd} && {then}", f"{for_powershell}; {then}"
        command = f"{for_cmd}\nthat is for cmd.exe; in PowerShell: {for_powershell}"
    return command + newline + rest


def _in_double_quotes(word: str) -> str:
    return f'"{_ACTIVE.sub("?", word)}"'

#!/usr/bin/env bash
# Completion for `thaw`. It reads commands and options from `thaw help`, so it cannot fall behind them.

_thaw() {
    local thaw=${1/#\~/$HOME} word=$2 verb=${COMP_WORDS[1]} choices
    COMPREPLY=()
    if [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " == *" -- "* ]]; then
        return
    elif [[ $COMP_CWORD -eq 1 && $word == -* ]]; then
        choices="--help --version"
    elif [[ $COMP_CWORD -eq 1 || ($COMP_CWORD -eq 2 && $verb == help) ]]; then
        choices=$("$thaw" help 2>/dev/null | sed -n 's/^  \([a-z]\+\) .*/\1/p')
    elif [[ $word == -* ]]; then
        choices="--help $("$thaw" help "$verb" 2>/dev/null | sed -n 's/^ \+\(-., \)\?\(--[a-z-]\+=\?\).*/\2/p')"
    else
        return
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
    [[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace 2>/dev/null
}

complete -o default -F _thaw thaw

# Completion for ramjet. The build appends _ramjet_describe, which sets `children`, `operands` and
# `flags` for a command such as "ramjet topic create".
# shellcheck shell=bash

# Offers the lines of standard input that fit. They come from a server, so nothing expands them.
_ramjet_offer() {
    local line
    while IFS= read -r line; do
        [[ $line == "$current"* ]] && COMPREPLY+=("$(printf %q "$line")")
    done
}

_ramjet_ask() {
    _ramjet_offer < <("$program" "$@" --names --timeout 1s "${reach[@]}" 2>/dev/null)
}

# By the word that --help has for a value.
_ramjet_value() {
    case $1 in
    TOPIC) _ramjet_ask topic list ;;
    GROUP) _ramjet_ask group list ;;
    BROKER) _ramjet_ask cluster status ;;
    SETTING*) _ramjet_ask config get ;;
    FILE | STORE | TARGET) compopt -o default 2>/dev/null ;;
    *'|'*) _ramjet_offer < <(tr '|' '\n' <<<"$1" | grep '^[a-z]') ;;
    esac
}

_ramjet() {
    local program=${1/#\~\//$HOME/} path=ramjet children operands flags
    local words=() reach=() given=0 awaited='' word flag current='' line=${COMP_LINE:0:COMP_POINT}
    local reaching='^(-n|-X|--namesrv|--option|--tls.*|--access-key|--secret-key)$'
    COMPREPLY=()
    # Not COMP_WORDS, which is cut at the colon of an address.
    read -ra words <<<"${line//[\'\"]/}"
    if [[ $line != *[[:space:]] ]]; then
        current=${words[-1]}
        unset 'words[-1]'
    fi
    _ramjet_describe $path
    for word in "${words[@]:1}"; do
        if [[ $awaited ]]; then
            [[ ${awaited%%=*} =~ $reaching ]] && reach+=("${awaited%%=*}" "$word")
            awaited=
        elif [[ $word == -* ]]; then
            for flag in "${flags[@]}"; do
                [[ $flag == "$word="* ]] && awaited=$flag
            done
            [[ ! $awaited && ${word%%=*} =~ $reaching ]] && reach+=("$word")
        elif ((${#children[@]} == 0)); then
            given=$((given + 1))
        elif [[ $word != help ]]; then
            path+=" $word"
            _ramjet_describe "$path" || return 0
        fi
    done
    if [[ ! $awaited && $current == --*=* ]]; then
        for flag in "${flags[@]}"; do
            [[ $flag == "${current%%=*}="* ]] && awaited=$flag
        done
        current=${current#*=}
    fi

    if [[ $awaited ]]; then
        _ramjet_value "${awaited#*=}"
    elif [[ $current == -* ]]; then
        _ramjet_offer < <(printf '%s\n' "${flags[@]%%=*}" | grep '^--')
    elif ((${#children[@]})); then
        _ramjet_offer < <(printf '%s\n' "${children[@]}")
    elif [[ $operands ]]; then
        read -ra words <<<"${operands//[][]/}"
        word=${words[given]-}
        [[ ! $word && ${words[-1]} == *... ]] && word=${words[-1]}
        _ramjet_value "${word%...}"
    fi
    return 0
}

complete -F _ramjet ramjet

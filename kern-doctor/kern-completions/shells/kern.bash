# shellcheck shell=bash
# Bash completion for kern, from 'kern completions bash'.

_kern() {
	local rest=${COMP_LINE:0:COMP_POINT} words=() lines=() paths=() word i

	# Bash also splits at ':' and '=', which kern's words have in them.
	for ((i = 0; i <= COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		[[ $i -gt 0 && $rest != [[:space:]]* ]] || words+=("")
		rest=${rest#"${rest%%[![:space:]]*}"}
		words[-1]+=${rest:0:${#word}}
		rest=${rest:${#word}}
	done

	# Bash replaces only $2, the part after the last of those.
	local own=$2
	[[ ${words[-1]} == *"$own" ]] || own=${words[-1]}
	local kept=${words[-1]%"$own"}
	mapfile -t lines < <("${1/#\~/$HOME}" completions complete "${words[@]:1}" 2>/dev/null)
	COMPREPLY=()
	for word in "${lines[@]:1}"; do
		word=${word%%$'\t'*}
		printf -v word %q "${word#"$kept"}"
		COMPREPLY+=("$word")
	done
	case ${lines[0]-} in
	paths=files) mapfile -t paths < <(compgen -f -- "$own") ;;
	paths=folders) mapfile -t paths < <(compgen -d -- "$own") ;;
	esac
	if ((${#paths[@]})); then
		compopt -o filenames
		COMPREPLY+=("${paths[@]}")
	elif [[ ${COMPREPLY[0]-} == *: ]]; then
		compopt -o nospace
	fi
}

complete -F _kern kern

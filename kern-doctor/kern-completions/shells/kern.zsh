#compdef kern
# Zsh completion for kern, from 'kern completions zsh'.

_kern() {
	local -a lines whole open
	local line entry result=1
	lines=("${(@f)$(${~${(Q)words[1]}} completions complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
	for line in "${(@)lines[2,-1]}"; do
		entry=${${line%%$'\t'*}//:/\\:}${${line#*$'\t'}:+:${line#*$'\t'}}
		if [[ $line == *:$'\t'* ]]; then open+=("$entry"); else whole+=("$entry"); fi
	done
	_describe -t words kern whole -- open -S '' && result=0
	compset -P 1 '--[^=]#='
	case $lines[1] in
	paths=files) _files && result=0 ;;
	paths=folders) _files -/ && result=0 ;;
	esac
	return result
}

if [[ $funcstack[1] == _kern ]]; then _kern "$@"; else compdef _kern kern; fi

# fish completion for kern, from 'kern completions fish'.

function __kern_ask
    set -l words (commandline -opc)
    set -l typed (commandline -ct | string unescape)
    command -q $words[1]; or set words[1] kern
    $words[1] completions complete $words[2..] "$typed" 2>/dev/null
end

complete -c kern -e
complete -c kern -f -a '(__kern_ask)[2..]'
complete -c kern -F -n 'not contains -- paths= (__kern_ask)[1]'

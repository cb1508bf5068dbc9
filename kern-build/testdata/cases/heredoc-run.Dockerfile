FROM base
RUN <<END
echo one >/f
echo "$HOME" >>/f
END
RUN cat <<A >/a && cat <<-'B' >/b
$HOME
A
	$HOME
	B
RUN <<END
#!/bin/awk -f
BEGIN { print "awk" >"/script" }
END

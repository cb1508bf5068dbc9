#include "textflag.h"

// func entry()
TEXT ·entry(SB), NOSPLIT|NOFRAME, $0-0
	MOVD	RSP, R0
	SUB	$32, RSP
	MOVD	R0, 8(RSP)
	CALL	·shortcut(SB)
	ADD	$32, RSP
	JMP	_rt0_arm64_linux(SB)

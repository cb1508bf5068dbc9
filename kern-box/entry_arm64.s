#include "textflag.h"

// func entry()
TEXT ·entry(SB), NOSPLIT|NOFRAME, $0-0
	MOVD	RSP, R1
	SUB	$16, R1, R2
	MOVD	R2, RSP
	MOVD	$2, R2
copy:
	MOVD	(R1), R0
	MOVD	R0, -16(R1)
	ADD	$8, R1
	CBNZ	R0, copy
	SUB	$1, R2
	CBNZ	R2, copy
	MOVD	·oneProcessor(SB), R0
	MOVD	R0, -24(R1)
	MOVD	R0, -16(R1)
	B	_rt0_arm64_linux(SB)

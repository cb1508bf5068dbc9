#include "textflag.h"

// func entry()
TEXT ·entry(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ	SP, SI
	LEAQ	-16(SP), SP
	MOVQ	$2, CX
copy:
	MOVQ	(SI), AX
	MOVQ	AX, -16(SI)
	ADDQ	$8, SI
	TESTQ	AX, AX
	JNE	copy
	DECQ	CX
	JNE	copy
	MOVQ	·oneProcessor(SB), AX
	MOVQ	AX, -24(SI)
	MOVQ	AX, -16(SI)
	JMP	_rt0_amd64_linux(SB)

#include "textflag.h"

// func clone(call, a1, a2, a3, list uintptr) int
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-48
	MOVD	call+0(FP), R8
	MOVD	a1+8(FP), R0
	MOVD	a2+16(FP), R1
	MOVD	a3+24(FP), R2
	MOVD	list+32(FP), R9
	MOVD	$0, R3
	MOVD	$0, R4
	SVC
	CBZ	R0, child
	MOVD	R0, ret+40(FP)
	RET

child:
	// Called through a register: the linker would take a direct call for recursion on one stack.
	MOVD	RSP, R1
	MOVD	R9, 8(R1)
	MOVD	$·run(SB), R0
	CALL	(R0)
	UNDEF

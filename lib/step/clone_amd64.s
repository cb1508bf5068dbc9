#include "textflag.h"

// func clone(call, a1, a2, a3, list uintptr) int
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-48
	MOVQ	call+0(FP), AX
	MOVQ	a1+8(FP), DI
	MOVQ	a2+16(FP), SI
	MOVQ	a3+24(FP), DX
	MOVQ	list+32(FP), R12
	MOVQ	$0, R10
	MOVQ	$0, R8
	SYSCALL
	TESTQ	AX, AX
	JEQ	child
	MOVQ	AX, ret+40(FP)
	RET

child:
	// Called through a register: the linker would take a direct call for recursion on one stack.
	PUSHQ	R12
	MOVQ	$·run(SB), AX
	CALL	AX
	UNDEF

#include "textflag.h"

#define SYS_clone 56

// func clone(flags, stack, pidfd, list uintptr) int
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-40
	MOVQ	flags+0(FP), DI
	MOVQ	stack+8(FP), SI
	MOVQ	pidfd+16(FP), DX
	MOVQ	list+24(FP), R12
	MOVQ	$0, R10
	MOVQ	$0, R8
	MOVQ	$SYS_clone, AX
	SYSCALL
	TESTQ	AX, AX
	JEQ	child
	MOVQ	AX, ret+32(FP)
	RET

child:
	// Called through a register: the linker would take a direct call for recursion on one stack.
	PUSHQ	R12
	MOVQ	$·run(SB), AX
	CALL	AX
	UNDEF

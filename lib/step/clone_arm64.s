#include "textflag.h"

#define SYS_clone 220

// func clone(flags, stack, pidfd, list uintptr) int
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-40
	MOVD	flags+0(FP), R0
	MOVD	stack+8(FP), R1
	MOVD	pidfd+16(FP), R2
	MOVD	list+24(FP), R9
	MOVD	$0, R3
	MOVD	$0, R4
	MOVD	$SYS_clone, R8
	SVC
	CBZ	R0, child
	MOVD	R0, ret+32(FP)
	RET

child:
	// Called through a register: the linker would take a direct call for recursion on one stack.
	MOVD	RSP, R1
	MOVD	R9, 8(R1)
	MOVD	$·run(SB), R0
	CALL	(R0)
	UNDEF

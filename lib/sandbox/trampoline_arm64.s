#include "textflag.h"

// The kernel starts this with the count, the arguments and the environment on the stack.
TEXT ·trampoline(SB), NOSPLIT|NOFRAME, $0-0
	MOVD	RSP, R9
	MOVD	$25, R8 // fcntl(reportFD, F_SETFD, FD_CLOEXEC)
	MOVD	$3, R0
	MOVD	$2, R1
	MOVD	$1, R2
	SVC
	MOVD	$221, R8 // execve(args[0], args[1:], env)
	MOVD	8(R9), R0
	ADD	$16, R9, R1
	MOVD	(R9), R2
	ADD	R2<<3, R1, R2
	SVC
	NEG	R0, R0 // write(reportFD, Report{goBetweenIndex, errno}, 4)
	MOVD	$0xffff, R1
	MOVH	R1, (R9)
	MOVH	R0, 2(R9)
	MOVD	$64, R8
	MOVD	$3, R0
	MOVD	R9, R1
	MOVD	$4, R2
	SVC
	MOVD	$93, R8 // exit
	SVC

// func trampolineCode() *[trampolineSize]byte
TEXT ·trampolineCode(SB), NOSPLIT, $0-8
	MOVD	$·trampoline(SB), R0
	MOVD	R0, ret+0(FP)
	RET

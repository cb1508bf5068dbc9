#include "textflag.h"

// The kernel starts this with the count, the arguments and the environment on the stack.
TEXT ·trampoline(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ	SP, BX
	MOVL	$72, AX // fcntl(reportFD, F_SETFD, FD_CLOEXEC)
	MOVL	$3, DI
	MOVL	$2, SI
	MOVL	$1, DX
	SYSCALL
	MOVL	$59, AX // execve(args[0], args[1:], env)
	MOVQ	8(BX), DI
	LEAQ	16(BX), SI
	MOVQ	(BX), DX
	LEAQ	16(BX)(DX*8), DX
	SYSCALL
	NEGL	AX      // write(reportFD, Report{goBetweenIndex, errno}, 4)
	MOVW	$0xffff, (BX)
	MOVW	AX, 2(BX)
	MOVL	$1, AX
	MOVL	$3, DI
	MOVQ	BX, SI
	MOVL	$4, DX
	SYSCALL
	MOVL	$60, AX // exit(3)
	SYSCALL

// func trampolineCode() *[trampolineSize]byte
TEXT ·trampolineCode(SB), NOSPLIT, $0-8
	MOVQ	$·trampoline(SB), AX
	MOVQ	AX, ret+0(FP)
	RET

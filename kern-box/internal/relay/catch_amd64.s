#include "textflag.h"

#define SYS_write 1
#define SYS_rt_sigreturn 15

// The kernel calls this with a siginfo, which starts with the signal, in SI, and an address to return to on the stack.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0-0
	MOVLQSX	·caughtFD(SB), DI
	MOVQ	$1, DX
	MOVQ	$SYS_write, AX
	SYSCALL
	LEAQ	8(SP), SP
	MOVQ	$SYS_rt_sigreturn, AX
	SYSCALL
	UNDEF

// func handlerAddress() uintptr
TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	MOVQ	$handler<>(SB), AX
	MOVQ	AX, ret+0(FP)
	RET

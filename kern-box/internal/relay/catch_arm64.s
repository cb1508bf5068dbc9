#include "textflag.h"

#define SYS_write 64
#define SYS_rt_sigreturn 139

// The kernel calls this with a siginfo, which starts with the signal, in R1.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0-0
	MOVW	·caughtFD(SB), R0
	MOVD	$1, R2
	MOVD	$SYS_write, R8
	SVC
	MOVD	$SYS_rt_sigreturn, R8
	SVC
	UNDEF

// func handlerAddress() uintptr
TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	MOVD	$handler<>(SB), R0
	MOVD	R0, ret+0(FP)
	RET

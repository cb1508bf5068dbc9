#include "textflag.h"

#define SYS_arch_prctl 158
#define ARCH_SET_FS 0x1002

// Go code loads its goroutine from just below FS, so FS must point at something.
GLOBL noGoroutine<>(SB), NOPTR, $16

// func entry()
TEXT ·entry(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ	$SYS_arch_prctl, AX
	MOVQ	$ARCH_SET_FS, DI
	MOVQ	$noGoroutine<>+8(SB), SI
	SYSCALL
	MOVQ	SP, AX
	PUSHQ	AX
	CALL	·shortcut(SB)
	POPQ	AX
	JMP	_rt0_amd64_linux(SB)

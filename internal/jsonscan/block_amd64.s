#include "textflag.h"

// Four of each byte that is looked for: quote, backslash, space, and the two braces.
DATA wanted<>+0(SB)/4, $0x22222222
DATA wanted<>+4(SB)/4, $0x5c5c5c5c
DATA wanted<>+8(SB)/4, $0x20202020
DATA wanted<>+12(SB)/4, $0x7b7b7b7b
DATA wanted<>+16(SB)/4, $0x7d7d7d7d
GLOBL wanted<>(SB), RODATA|NOPTR, $20

// STORE writes the high bits of Y3 and Y4 to a field of the block.
#define STORE(field) \
	VPMOVMSKB Y3, AX; \
	VPMOVMSKB Y4, BX; \
	SHLQ      $32, BX; \
	ORQ       BX, AX; \
	MOVQ      AX, field(DI)

#define EQUAL(offset, field) \
	VPBROADCASTD wanted<>+offset(SB), Y2; \
	VPCMPEQB     Y0, Y2, Y3; \
	VPCMPEQB     Y1, Y2, Y4; \
	STORE(field)

// func classifyAVX2(text *[64]byte, b *block)
TEXT ·classifyAVX2(SB), NOSPLIT, $0-16
	MOVQ    text+0(FP), SI
	MOVQ    b+8(FP), DI
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1
	EQUAL(0, 0)
	EQUAL(4, 8)

	VMOVDQA Y0, Y3
	VMOVDQA Y1, Y4
	STORE(40)

	// As signed numbers, bytes beyond ASCII are less than a space too, so those are taken out.
	VPBROADCASTD wanted<>+8(SB), Y2
	VPCMPGTB     Y0, Y2, Y3
	VPCMPGTB     Y1, Y2, Y4
	VPANDN       Y3, Y0, Y3
	VPANDN       Y4, Y1, Y4
	STORE(32)

	// This bit turns square brackets into braces.
	VPOR Y2, Y0, Y0
	VPOR Y2, Y1, Y1
	EQUAL(12, 16)
	EQUAL(16, 24)
	VZEROUPPER
	RET

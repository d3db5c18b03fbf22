#include "textflag.h"

// Lane k of Y0 has the buckets of position k of one block of eight bytes, and Y1 those of the next block.
// A row is 64 bytes: eight words of padding, then the buckets for offsets 7 down to 0.

// ROW puts the place of the row of the lowest byte of AX in BX, and drops that byte.
#define ROW \
	MOVBLZX AX, BX; \
	SHRQ    $8, AX; \
	SHLL    $6, BX

// Byte m of a block is at offset m-k from position k of that block, and at 8+m-k from that of the block before.
#define OWN(m) VPAND (60-4*m)(DI)(BX*1), Y1, Y1
#define BEFORE(m) VPAND (28-4*m)(DI)(BX*1), Y0, Y0
#define FIRST(m) ROW; OWN(m)
#define BOTH(m) ROW; OWN(m); BEFORE(m)

// func sieveAVX2(rows *sieveRow, text []byte) (passed int, buckets uint32)
TEXT ·sieveAVX2(SB), NOSPLIT, $32-44
	MOVQ     rows+0(FP), DI
	MOVQ     text_base+8(FP), SI
	MOVQ     text_len+16(FP), DX
	SUBQ     $16, DX
	XORQ     CX, CX
	VPCMPEQD Y2, Y2, Y2
	VMOVDQA  Y2, Y1
	MOVQ     (SI), AX
	FIRST(0); FIRST(1); FIRST(2); FIRST(3); FIRST(4); FIRST(5); FIRST(6); FIRST(7)

block:
	VMOVDQA Y1, Y0
	VMOVDQA Y2, Y1
	MOVQ    8(SI)(CX*1), AX
	BOTH(0); BOTH(1); BOTH(2); BOTH(3); BOTH(4); BOTH(5); BOTH(6); FIRST(7)
	VPTEST  Y0, Y0
	JNZ     lanes
	ADDQ    $8, CX
	CMPQ    CX, DX
	JLE     block
	MOVL    $0, buckets+40(FP)
	JMP     done

lanes:
	VMOVDQU   Y0, (SP)
	VPXOR     Y1, Y1, Y1
	VPCMPEQD  Y0, Y1, Y0
	VMOVMSKPS Y0, AX
	NOTL      AX
	BSFL      AX, AX
	ADDQ      AX, CX
	MOVL      (SP)(AX*4), AX
	MOVL      AX, buckets+40(FP)

done:
	MOVQ CX, passed+32(FP)
	VZEROUPPER
	RET

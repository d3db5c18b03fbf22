package jsonscan

import "golang.org/x/sys/cpu"

func classify(text *[blockSize]byte, b *block) {
	if cpu.X86.HasAVX2 {
		classifyAVX2(text, b)
	} else {
		classifyPortably(text, b)
	}
}

//go:noescape
func classifyAVX2(text *[blockSize]byte, b *block)
